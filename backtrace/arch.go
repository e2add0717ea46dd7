package backtrace

import (
	"slices"
	"strconv"
	"strings"
)

// Arch is a processor architecture, named as .NET names it. The empty Arch is an unknown one.
type Arch string

// The architectures. The first four can be unwound; the others are known from pastes only.
const (
	X64         Arch = "x64"
	X86         Arch = "x86"
	ARM         Arch = "arm"
	ARM64       Arch = "arm64"
	RISCV64     Arch = "riscv64"
	LoongArch64 Arch = "loongarch64"
)

type archFacts struct {
	wordSize       int
	sp, pc, fp, lr Register
	names          []string // by DWARF number
	status         string
	aliases        map[string]Register
}

var (
	x64Facts = archFacts{
		wordSize: 8, sp: 7, pc: 16, fp: 6, lr: NoRegister, status: "eflags",
		names:   slices.Concat(strings.Fields("rax rdx rcx rbx rsi rdi rbp rsp"), numbered("r", 8, 15), []string{"rip"}),
		aliases: map[string]Register{"rflags": Status},
	}
	x86Facts = archFacts{
		wordSize: 4, sp: 4, pc: 8, fp: 5, lr: NoRegister, status: "eflags",
		names: strings.Fields("eax ecx edx ebx esp ebp esi edi eip"),
	}
	armFacts = archFacts{
		wordSize: 4, sp: 13, pc: 15, fp: 11, lr: 14, status: "cpsr",
		names:   append(numbered("r", 0, 12), "sp", "lr", "pc"),
		aliases: map[string]Register{"sb": 9, "sl": 10, "fp": 11, "ip": 12, "r13": 13, "r14": 14, "r15": 15, "psr": Status},
	}
	arm64Facts = archFacts{
		wordSize: 8, sp: 31, pc: 32, fp: 29, lr: 30, status: "cpsr",
		names:   append(numbered("x", 0, 30), "sp", "pc"),
		aliases: map[string]Register{"fp": 29, "lr": 30, "pstate": Status},
	}
	riscv64Facts = archFacts{
		wordSize: 8, sp: 2, pc: 32, fp: 8, lr: 1,
		names: slices.Concat(strings.Fields("zero ra sp gp tp t0 t1 t2 fp s1"),
			numbered("a", 0, 7), numbered("s", 2, 11), numbered("t", 3, 6), []string{"pc"}),
		aliases: map[string]Register{"s0": 8, "epc": 32},
	}
	unknownFacts = archFacts{wordSize: 8, sp: NoRegister, pc: NoRegister, fp: NoRegister, lr: NoRegister}
)

func numbered(prefix string, first, last int) []string {
	var names []string
	for n := first; n <= last; n++ {
		names = append(names, prefix+strconv.Itoa(n))
	}
	return names
}

func (a Arch) facts() *archFacts {
	switch a {
	case X64:
		return &x64Facts
	case X86:
		return &x86Facts
	case ARM:
		return &armFacts
	case ARM64:
		return &arm64Facts
	case RISCV64:
		return &riscv64Facts
	default:
		return &unknownFacts
	}
}

// WordSize returns the size of a pointer in bytes.
func (a Arch) WordSize() int { return a.facts().wordSize }

// SP returns the stack pointer.
func (a Arch) SP() Register { return a.facts().sp }

// PC returns the program counter.
func (a Arch) PC() Register { return a.facts().pc }

// FP returns the frame pointer. On ARM32 that is r11, which .NET chains; Thumb compilers use r7.
func (a Arch) FP() Register { return a.facts().fp }

// LR returns the link register, or NoRegister where a call pushes its return address.
func (a Arch) LR() Register { return a.facts().lr }

// RegisterName returns gdb's name for r, or "" if the architecture has no such register.
func (a Arch) RegisterName(r Register) string {
	switch facts := a.facts(); {
	case r == Status:
		return facts.status
	case int(r) < len(facts.names):
		return facts.names[r]
	default:
		return ""
	}
}

// RegisterNamed returns the register that debuggers or the kernel call by this lower-case name.
func (a Arch) RegisterNamed(name string) (Register, bool) {
	facts := a.facts()
	if i := slices.Index(facts.names, name); i >= 0 {
		return Register(i), true
	}
	if name != "" && name == facts.status {
		return Status, true
	}
	r, ok := facts.aliases[name]
	return r, ok
}
