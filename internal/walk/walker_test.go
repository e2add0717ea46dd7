package walk

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stackstitch/stackstitch/annotate/report"
	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/managed"
)

type registers = map[string]backtrace.Address

const junk = 0x1111

func TestWalksByTablesToTheEntryPoint(t *testing.T) {
	l := newLab(t, backtrace.X64)
	l.stack(0xb0b0, inDecode, junk, inTwice, junk, inEntry)
	stack := l.walk(registers{"rip": library + 0x334, "rbx": 1, "rax": 2})

	assert.Equal(t, []string{"codec::hidden by context", "decode by cfi", "twice by cfi", "<stub> by cfi"}, outline(stack)[:4])
	assert.Equal(t, report.Complete, stack.End)
	assert.True(t, stack.Frames[0].Inlined)
	assert.Equal(t, stackTop+16, *stack.Frames[len(stack.Frames)-3].SP)
	rbx, _ := registersOf(stack, 1).Get(3)
	assert.Equal(t, backtrace.Address(0xb0b0), rbx)
	_, known := registersOf(stack, 1).Get(0)
	assert.False(t, known, "a call does not preserve rax")
}

func TestEndsWithAReason(t *testing.T) {
	for name, test := range map[string]struct {
		prepare func(*lab)
		end     report.End
		reason  string
	}{
		"the stack is cut off": {func(l *lab) { l.stack(junk) }, report.MissingMemory, "0x7ffc00000008"},
		"a return address is overwritten": {
			func(l *lab) { l.stack(junk, 0x4141414141414141) }, report.NoCaller, "0x4141414141414141, is not in any code",
		},
		"a return address is changed": {
			func(l *lab) { l.stack(junk, inTwice+4, junk, junk) }, report.NoCaller, "follows no call",
		},
		"the image is missing": {
			func(l *lab) { l.stack(junk, junk); delete(l.images, "libcodec.so") }, report.MissingImage, "libcodec.so",
		},
	} {
		t.Run(name, func(t *testing.T) {
			l := newLab(t, backtrace.X64)
			test.prepare(l)
			stack := l.walk(registers{"rip": library + 0x334})
			assert.Len(t, outline(stack), 1)
			assert.Equal(t, test.end, stack.End)
			assert.Contains(t, stack.EndReason, test.reason)
		})
	}
}

func TestAChangedReturnAddressIsAGuessAtBest(t *testing.T) {
	l := newLab(t, backtrace.X64)
	l.stack(junk, inTwice-1, junk, inEntry)
	assert.Equal(t, "twice by scan", outline(l.walk(registers{"rip": library + 0x354}))[1])
}

func TestPassesACallThroughNull(t *testing.T) {
	l := newLab(t, backtrace.X64)
	l.stack(inTwice, junk, inEntry)
	assert.Equal(t, []string{"<unknown> by context", "twice by prologue"}, outline(l.walk(registers{"rip": 0}))[:2])
}

func TestPassesAStub(t *testing.T) {
	const stub = generated + 0x100
	// push rbx; sub rsp, 16; call rdi; add rsp, 16; pop rbx; ret
	frameless := []byte{0x53, 0x48, 0x83, 0xec, 0x10, 0xff, 0xd7, 0x48, 0x83, 0xc4, 0x10, 0x5b, 0xc3}
	for name, test := range map[string]struct {
		code []byte
		rbp  backtrace.Address
		want report.FoundBy
	}{
		"by its instructions":  {code: frameless, want: report.ByPrologue},
		"by its frame pointer": {rbp: stackTop + 32, want: report.ByFramePointer},
		"by a scan":            {want: report.ByScan},
	} {
		t.Run(name, func(t *testing.T) {
			l := newLab(t, backtrace.X64)
			l.memory.Write(stub, test.code)
			// inDecode is left over from an earlier call: the instruction before it calls hidden, not the stub.
			l.stack(junk, stub+7, inDecode, junk, 0xb0b0, inTwice, junk, inEntry)
			stack := l.walk(registers{"rip": library + 0x354, "rbp": test.rbp, "r12": 12})

			require.Len(t, stack.Frames, 4)
			assert.True(t, stack.Frames[1].NoCFI)
			assert.Equal(t, "twice", stack.Frames[2].Function)
			assert.Equal(t, test.want, stack.Frames[2].FoundBy)
			_, known := registersOf(stack, 2).Get(12)
			assert.Equal(t, test.want == report.ByPrologue, known, "only the instructions can prove r12 untouched")
			assert.Equal(t, report.Complete, stack.End)
		})
	}
}

func TestPassesAStubThatJumpsThroughARegister(t *testing.T) {
	l := newLab(t, backtrace.X64)
	l.memory.Write(generated, []byte{0x48, 0x8b, 0x07, 0x48, 0x8b, 0x40, 0x40, 0xff, 0xe0}) // two loads; jmp rax
	l.stack(inTwice, junk, inEntry, junk, junk, inEntry)
	assert.Equal(t, "twice by prologue", outline(l.walk(registers{"rip": generated + 3, "rbp": stackTop + 32}))[1])
}

// signalFrame writes an x64 kernel's frame for a SIGSEGV at address 0xc, and returns its trampoline.
func (l *lab) signalFrame(at, pc, sp backtrace.Address) backtrace.Address {
	const trampoline = generated // with nothing mapped before it
	l.memory.Write(trampoline, []byte("\x48\xc7\xc0\x0f\x00\x00\x00\x0f\x05"))
	l.memory.Write(at, make([]byte, 304))
	l.memory.WriteWords(l.arch, at+40+15*8, sp, pc)
	l.memory.WriteWords(l.arch, at+304, 11, 1, 0xc)
	return trampoline
}

func TestFollowsASignalFrameToAnotherStack(t *testing.T) {
	l := newLab(t, backtrace.X64)
	const faultingSP = stackTop - 0x8000
	// The fault is at a function's first byte, so stepping back from it would name the function before.
	l.stack(junk, l.signalFrame(stackTop+16, library+0x350, faultingSP))
	l.memory.WriteWords(l.arch, faultingSP, inTwice, junk, inEntry)
	stack := l.walk(registers{"rip": library + 0x374})

	assert.Equal(t, []string{"twice by context", "<signal> by cfi", "decode by signal", "twice by cfi"}, outline(stack)[:4])
	assert.True(t, stack.Frames[2].Interrupted)
	assert.Equal(t, "SIGSEGV", stack.Frames[2].Signal.Name)
	assert.Equal(t, backtrace.Address(0xc), *stack.Frames[2].Signal.Address)
}

func TestKnowsASignalFrameWithoutItsTrampoline(t *testing.T) {
	for cs, frames := range map[backtrace.Address]int{0x33: 5, 0: 2} {
		l := newLab(t, backtrace.X64)
		const unseen, faultingSP = generated + 0x800, stackTop - 0x8000
		l.signalFrame(stackTop+16, library+0x350, faultingSP)
		l.memory.WriteWords(l.arch, stackTop+16+184, cs)
		l.stack(junk, unseen)
		l.memory.WriteWords(l.arch, faultingSP, inTwice, junk, inEntry)
		assert.Len(t, l.walk(registers{"rip": library + 0x374}).Frames, frames)
	}
}

func TestStopsInACircleOfSignalFrames(t *testing.T) {
	l := newLab(t, backtrace.X64)
	l.stack(junk, l.signalFrame(stackTop+16, library+0x374, stackTop))
	stack := l.walk(registers{"rip": library + 0x374})
	assert.Equal(t, report.NoCaller, stack.End)
	assert.Contains(t, stack.EndReason, "circle")
}

func TestStripsSignaturesFromReturnAddresses(t *testing.T) {
	l := newLab(t, backtrace.ARM64)
	l.process.PointerAuthMask = 0x007f << 48
	l.memory.Write(generated+0x100, []byte{0x00, 0x00, 0x3f, 0xd6}) // blr x0
	stack := l.walk(registers{"pc": 0, "lr": 0x0055<<48 | (generated + 0x104)})
	require.Len(t, stack.Frames, 2)
	assert.Equal(t, generated+0x104, *stack.Frames[1].PC)
}

func TestANewThreadIsComplete(t *testing.T) {
	l := newLab(t, backtrace.X64)
	// The end of clone: test rax, rax; jz +1; ret; call rsi; mov eax, 60; syscall
	l.memory.Write(generated, []byte("\x48\x85\xc0\x74\x01\xc3\xff\xd6\xb8\x3c\x00\x00\x00\x0f\x05"))
	l.stack(inTwice, junk, inEntry)
	assert.Len(t, l.walk(registers{"rip": generated, "rax": 0}).Frames, 1)
	assert.Len(t, l.walk(registers{"rip": generated, "rax": 4711}).Frames, 3, "the parent has a caller")
}

func TestPutsBackAHijackedReturnAddress(t *testing.T) {
	l := newLab(t, backtrace.X64)
	l.stack(1, 2, 3)
	restored := unhijacked{&l.memory, l.arch, managed.Hijack{Slot: stackTop + 8, ReturnAddress: 0x77}}
	words := make([]byte, 24)
	require.Equal(t, 24, restored.Read(stackTop, words))
	assert.Equal(t, []byte{1, 0x77, 3}, []byte{words[0], words[8], words[16]})
}
