package walk

import (
	"github.com/stackstitch/stackstitch/annotate/report"
	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/machine/abi"
	"github.com/stackstitch/stackstitch/internal/machine/memory"
)

// maxHandlerFrame bounds the search of the runtime's fault handler for its ucontext_t argument.
const maxHandlerFrame = 16 << 10

func (w *walker) interruptedFrame(s *step, frame abi.SignalFrame) (*step, error) {
	registers, err := w.abi.Interrupted(w.memory, frame)
	if err != nil {
		return nil, err
	}
	caller := w.resume(s, &registers, report.BySignal)
	caller.signal = w.abi.Signal(w.memory, frame)
	return caller, nil
}

// faultingFrame gets past the frame that CoreCLR fakes for a fault. That frame holds little more than the pc,
// and after a stack overflow it is not even on the faulting stack, so the kernel's own frame is looked for.
func (w *walker) faultingFrame(s *step) (*step, error) {
	var faked *step
	var err error
	if s.trampoline != nil {
		faked, err = w.interruptedFrame(s, s.trampoline.Frame(s.floor))
	} else {
		faked, err = w.fakedCaller(s)
	}
	if err != nil {
		return nil, err
	}
	if frame, found := w.kernelFrame(s, faked); found {
		return w.interruptedFrame(s, frame)
	}
	return faked, nil
}

// fakedCaller reads the frame pointer and pc that the wrapper has at its SP.
func (w *walker) fakedCaller(s *step) (*step, error) {
	var registers backtrace.Registers
	for i, r := range []backtrace.Register{w.arch.FP(), w.arch.PC()} {
		value, err := memory.Word(w.memory, w.arch, s.floor.Add(int64(i)*w.word()))
		if err != nil {
			return nil, err
		}
		registers.Set(r, value)
	}
	if byTable, err := w.tableCaller(s); err == nil {
		registers.Set(w.arch.SP(), byTable.floor)
	}
	return w.resume(s, &registers, report.BySignal), nil
}

// kernelFrame finds the ucontext_t that the wrapper's callees were given, by the registers that it must hold.
func (w *walker) kernelFrame(wrapper, faked *step) (abi.SignalFrame, bool) {
	lowest := wrapper.floor - maxHandlerFrame
	for i := len(w.steps) - 1; i >= 0 && i >= len(w.steps)-4; i-- {
		if floor := w.steps[i].floor; floor < wrapper.floor && wrapper.floor-floor < maxHandlerFrame {
			lowest = floor
		}
	}
	holdsFault := func(context backtrace.Address) bool {
		registers, err := w.abi.Interrupted(w.memory, abi.SignalFrame{Context: context})
		pc, _ := w.arch.InterruptedPC(&registers)
		fp, _ := registers.Get(w.arch.FP())
		return err == nil && pc.Address() == faked.pc.Address() && fp == faked.lastFP
	}
	for slot := wrapper.floor.Add(-w.word()); slot >= lowest && slot < wrapper.floor; slot = slot.Add(-w.word()) {
		context, err := memory.Word(w.memory, w.arch, slot)
		if err == nil && context%8 == 0 && holdsFault(context) {
			return w.abi.InfoTrampoline().FrameOf(context), true
		}
	}
	return abi.SignalFrame{}, false
}
