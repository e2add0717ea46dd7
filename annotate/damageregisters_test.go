package annotate_test

import (
	"bytes"
	"debug/elf"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stackstitch/stackstitch/annotate"
	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/testkit"
)

// TestRegistersAtTheEndsOfMemory is for sums of addresses that wrap round, which chance seldom reaches.
func TestRegistersAtTheEndsOfMemory(t *testing.T) {
	for _, arch := range []backtrace.Arch{backtrace.X64, backtrace.X86, backtrace.ARM, backtrace.ARM64} {
		last := backtrace.Address(1<<64-1) >> (64 - 8*arch.WordSize())
		ends := []backtrace.Address{0, 1, last / 2, last - 15, last - 1, last}
		for _, fill := range []string{"", "\x00", "\xff", "\x55"} {
			core := testkit.Core{Arch: arch, Source: backtrace.Createdump}
			for _, start := range []backtrace.Address{0, last/2 - pageSize/2, last - pageSize} {
				core.Segments = append(core.Segments, testkit.CoreSegment{
					Start: start, Size: pageSize, Flags: elf.PF_R | elf.PF_W | elf.PF_X, Data: bytes.Repeat([]byte(fill), pageSize),
				})
			}
			for _, pc := range ends {
				t.Run(fmt.Sprintf("%s-%x-%v", arch, fill, pc), func(t *testing.T) {
					core.Threads = nil
					for i, sp := range ends {
						core.Threads = append(core.Threads, testkit.CoreThread{ID: i + 1, Signal: 11, Code: 1, Address: sp, Registers: map[string]backtrace.Address{
							arch.RegisterName(arch.PC()): pc, arch.RegisterName(arch.LR()): pc,
							arch.RegisterName(arch.SP()): sp, arch.RegisterName(arch.FP()): sp,
						}})
					}
					got := runGuarded(t, core.File(t), annotate.Options{GC: true})
					require.NoError(t, got.err)
					require.Len(t, got.Threads, len(ends))
				})
			}
		}
	}
}
