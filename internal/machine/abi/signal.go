package abi

import (
	"strings"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/machine/memory"
)

// sigreturn is a trampoline that a signal handler returns to, and the frame that goes with it.
type sigreturn struct {
	code string
	// context and info are where the ucontext_t and siginfo_t lie, from the trampoline's SP.
	context, info int64
}

const noInfo = -1

// SignalFrame is what the kernel pushed to deliver a signal.
type SignalFrame struct {
	Context backtrace.Address
	// Info is the address of the siginfo_t, or 0.
	Info backtrace.Address
}

func (s sigreturn) frame(sp backtrace.Address) SignalFrame {
	frame := SignalFrame{Context: sp.Add(s.context)}
	if s.info != noInfo {
		frame.Info = sp.Add(s.info)
	}
	return frame
}

// SignalFrame returns the frame at sp, if the code at pc is a signal trampoline.
func (a *ABI) SignalFrame(m backtrace.Memory, pc, sp backtrace.Address) (SignalFrame, bool) {
	var buffer [9]byte
	code := buffer[:m.Read(pc, buffer[:])]
	for _, s := range a.sigreturns {
		if strings.HasPrefix(string(code), s.code) {
			return s.frame(sp), true
		}
	}
	return SignalFrame{}, false
}

// SignalFrameAt returns the frame of an SA_SIGINFO handler whose trampoline has this SP.
func (a *ABI) SignalFrameAt(sp backtrace.Address) SignalFrame { return a.sigreturns[0].frame(sp) }

// SignalFrameOf returns the frame of an SA_SIGINFO handler that was given this ucontext_t.
func (a *ABI) SignalFrameOf(context backtrace.Address) SignalFrame {
	return a.SignalFrameAt(context.Add(-a.sigreturns[0].context))
}

// Interrupted returns the registers that a signal frame saved.
func (a *ABI) Interrupted(m backtrace.Memory, frame SignalFrame) (backtrace.Registers, error) {
	var registers backtrace.Registers
	at := frame.Context.Add(a.contextRegisters)
	for i, r := range a.savedOrder {
		value, err := memory.Word(m, a.Arch, at.Add(int64(i*a.Arch.WordSize())))
		if err != nil {
			return registers, err
		}
		registers.Set(r, value)
	}
	return registers, nil
}
