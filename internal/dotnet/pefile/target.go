package pefile

import "github.com/stackstitch/stackstitch/backtrace"

// OS is the operating system that an image's native code was compiled for.
type OS string

// The operating systems.
const (
	Windows OS = "windows"
	Linux   OS = "linux"
	MacOS   OS = "macos"
	FreeBSD OS = "freebsd"
	NetBSD  OS = "netbsd"
	SunOS   OS = "sunos"
)

var machines = map[uint16]backtrace.Arch{
	0x8664: backtrace.X64, 0x014c: backtrace.X86, 0x01c4: backtrace.ARM, 0xaa64: backtrace.ARM64, 0x5064: backtrace.RISCV64, 0x6264: backtrace.LoongArch64,
}

// The machine field is XORed with one of these, so that no other system takes the code for its own. No two
// pairs give the same field.
var systems = map[uint16]OS{0: Windows, 0x7b79: Linux, 0x4644: MacOS, 0xadc4: FreeBSD, 0x1993: NetBSD, 0x1992: SunOS}

func target(field uint16) (backtrace.Arch, OS) {
	for mask, system := range systems {
		if arch, known := machines[field^mask]; known {
			return arch, system
		}
	}
	return "", ""
}
