package simulate

import (
	"slices"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/machine/disasm"
)

const (
	// firstReach and maxReach are how many bytes before the pc are searched for a prolog, at first and at most.
	firstReach = 128
	maxReach   = 8192
	// maxOpenings is how many possible prologs are tried.
	maxOpenings = 6
	// settling is how far a sweep may go before it falls into step with the instructions.
	settling = 16
)

// searchBack looks for the prolog of the function at pc, and returns the state that it leads to, or nil.
func (p *program) searchBack(pc backtrace.PC, exits []*recipe) *state {
	tried, limit := 0, pc.Lookup()+1
	for reach := backtrace.Address(firstReach); reach <= maxReach; reach *= 4 {
		openings, more := p.openings(pc, reach)
		for _, start := range slices.Backward(openings) {
			if start >= limit {
				continue
			}
			limit = start
			a := p.newApproach(start, pc, exits)
			if a.survey(); a.confirmed {
				return a.reached
			}
			if a.reached != nil {
				if a.settle(); a.unsound == 0 && a.reached != nil && (!a.reached.assumed || !pc.Interrupted() || len(exits) == 0) {
					return a.reached
				}
			}
			// A whole function lies between here and the pc, so the pc's own starts later, and makes no frame.
			if tried++; tried == maxOpenings || a.sound > 0 && a.unsound == 0 {
				return nil
			}
		}
		if !more {
			break
		}
	}
	return nil
}

// openings sweeps the code before pc, and returns the instructions that make the first room on the stack
// since a call, a jump or a return. It reports whether there is code further back.
func (p *program) openings(pc backtrace.PC, reach backtrace.Address) (openings []backtrace.Address, more bool) {
	at := place{p.firstKnown(pc.Address(), reach), pc.Thumb()}
	more = pc.Address()-at.address == reach
	trusted := at.address
	if more {
		trusted += settling
	}
	opened := more // The sweep may start in the middle of a prolog.
	var in disasm.Instruction
	for at.address <= pc.Lookup() {
		if code := p.code(at.address); p.lr == none && len(code) > 1 && code[0] == 0 && code[1] == 0 {
			at.address += backtrace.Address(len(code) - len(trimZeros(code)))
			opened = false
			continue
		}
		if !p.decode(&in, at) {
			at.address += backtrace.Address(max(in.Length, 1))
			opened = false
			continue
		}
		at = after(&in)
		switch {
		case in.Flow == disasm.Calls && p.pcThunk(&in) != 0, in.Flow == disasm.Jumps && in.Condition != disasm.Always:
		case in.Flow != disasm.Continues:
			opened = opened && in.Address < trusted
		case p.grows(&in):
			if !opened || p.savesLR(&in) && (len(openings) == 0 || in.Address-openings[len(openings)-1] > firstReach) {
				openings = append(openings, in.Address)
			}
			opened = true
		}
	}
	return openings, more
}

func trimZeros(code []byte) []byte {
	for len(code) > 0 && code[0] == 0 {
		code = code[1:]
	}
	return code
}

// firstKnown returns the lowest address, at most reach bytes back, from which the memory is known.
func (p *program) firstKnown(pc, reach backtrace.Address) backtrace.Address {
	step := backtrace.Address(1)
	if p.lr != none {
		step = 2
	}
	known, unknown := backtrace.Address(0), min(reach, pc)/step+1
	for try := unknown - 1; unknown-known > 1; try = (known + unknown) / 2 {
		if p.memory.Read(pc-try*step, p.probe[:]) > 0 {
			known = try
		} else {
			unknown = try
		}
	}
	return pc - known*step
}

// grows reports whether an instruction makes room on the stack.
func (p *program) grows(in *disasm.Instruction) bool {
	return slices.ContainsFunc(in.Effects(), func(e disasm.Effect) bool {
		return e.Register == p.sp && e.Base == p.sp && (e.Op == disasm.Set && e.Offset < 0 || e.Op == disasm.Subtract || e.Op == disasm.And)
	})
}

func (p *program) savesLR(in *disasm.Instruction) bool {
	return p.lr != none && slices.ContainsFunc(in.Effects(), func(e disasm.Effect) bool {
		return e.Op == disasm.Store && e.Register == p.lr || e.Op == disasm.StoreMany && disasm.RegisterSet(e.List).Has(p.lr)
	})
}
