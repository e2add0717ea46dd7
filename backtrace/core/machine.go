package core

import (
	"debug/elf"
	"fmt"
	"strings"

	"github.com/stackstitch/stackstitch/backtrace"
)

// machine is what differs between the cores of different processors.
type machine struct {
	arch backtrace.Arch
	// registers names the words of the kernel's register set in order; "-" is one that we have no use for.
	registers string
	// syscall is the word that has the number of the system call under way, and wait4 is that call's number.
	syscall string
	wait4   backtrace.Address
}

func machineOf(h header) (machine, error) {
	var m machine
	switch h.machine {
	case elf.EM_X86_64:
		m = machine{backtrace.X64, "r15 r14 r13 r12 rbp rbx r11 r10 r9 r8 rax rcx rdx rsi rdi orig_rax rip - eflags rsp", "orig_rax", 61}
	case elf.EM_386:
		m = machine{backtrace.X86, "ebx ecx edx esi edi ebp eax - - - - orig_eax eip - eflags esp", "orig_eax", 114}
	case elf.EM_ARM:
		m = machine{backtrace.ARM, "r0 r1 r2 r3 r4 r5 r6 r7 r8 r9 r10 r11 r12 sp lr pc cpsr", "r7", 114}
	case elf.EM_AARCH64:
		m = machine{backtrace.ARM64, "x0 x1 x2 x3 x4 x5 x6 x7 x8 x9 x10 x11 x12 x13 x14 x15 x16 x17 x18 x19 x20 " +
			"x21 x22 x23 x24 x25 x26 x27 x28 x29 x30 sp pc cpsr", "x8", 260}
	}
	if m.arch == "" || m.arch.WordSize() != h.wordSize {
		return machine{}, fmt.Errorf("this core is of a %d-bit %s process; only x64, x86, ARM32 and ARM64 cores can be read",
			8*h.wordSize, strings.TrimPrefix(h.machine.String(), "EM_"))
	}
	return m, nil
}

// statusWord is what one word of the kernel's register set holds.
type statusWord struct {
	register  backtrace.Register
	isSyscall bool
}

func (m machine) statusWords() []statusWord {
	var words []statusWord
	for name := range strings.FieldsSeq(m.registers) {
		r, known := m.arch.RegisterNamed(name)
		if !known {
			r = backtrace.NoRegister
		}
		words = append(words, statusWord{r, name == m.syscall})
	}
	return words
}
