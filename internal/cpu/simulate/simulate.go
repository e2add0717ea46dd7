// Package simulate unwinds a frame that has no tables, by following its instructions with symbolic values.
//
// It runs forward from the pc to a return, which shows where the return address is taken from, and from the
// function's start to the pc, which shows where it was put. Either can be misled by a call that never returns,
// so each is held against the other unless it is certain.
package simulate

import (
	"slices"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/memo"
	"github.com/stackstitch/stackstitch/internal/process/memory"
)

// Unwinder serves one process. It remembers what it has worked out for each return address, which takes up to
// a millisecond in compiled code. It is safe for concurrent use.
type Unwinder struct {
	arch    backtrace.Arch
	returns memo.Map[callSite, []*recipe]
}

type callSite struct {
	pc    backtrace.PC
	start backtrace.Address
}

// New returns an unwinder for a process of this architecture.
func New(arch backtrace.Arch) *Unwinder { return &Unwinder{arch: arch} }

// Callers returns the frames that may have called the one at pc, best first. start is the first instruction of
// the function, or 0. A caller has its SP, the return word as its PC, and those callee-saved registers that are
// proved to be restored or untouched. m holds the process's code and the thread's stack.
func (u *Unwinder) Callers(m backtrace.Memory, pc backtrace.PC, registers backtrace.Registers, start backtrace.Address) []backtrace.Registers {
	p := newProgram(u.arch, m)
	if p == nil {
		return nil
	}
	var recipes []*recipe
	if pc.Interrupted() {
		recipes = p.recipes(pc, start, &registers) // the flags and registers may tell which way the code goes
	} else {
		recipes = u.returns.Get(callSite{pc, start}, func() []*recipe { return p.recipes(pc, start, new(backtrace.Registers)) })
	}
	var callers []backtrace.Registers
	for _, r := range recipes {
		if r.spare && len(callers) > 0 {
			break
		}
		if caller, ok := r.follow(p, &registers); ok && !slices.ContainsFunc(callers, func(known backtrace.Registers) bool {
			return sameFrame(u.arch, &known, &caller)
		}) {
			callers = append(callers, caller)
		}
	}
	return callers
}

func sameFrame(arch backtrace.Arch, a, b *backtrace.Registers) bool {
	same := func(r backtrace.Register) bool {
		x, _ := a.Get(r)
		y, _ := b.Get(r)
		return x == y
	}
	return same(arch.SP()) && same(arch.PC())
}

// recipes returns the ways to the caller, best first.
func (p *program) recipes(pc backtrace.PC, start backtrace.Address, registers *backtrace.Registers) []*recipe {
	if head := p.lazyBinding(pc); head != nil {
		return []*recipe{head}
	}
	exits := p.exits(pc, registers)
	if len(exits) > 0 && exits[0].doubt == certain {
		return exits[:1]
	}
	var reached *state
	if start != 0 {
		reached = p.stateAt(p.arch.ReturnPC(start).Address(), pc, exits)
	} else {
		reached = p.searchBack(pc, exits)
	}
	if reached == nil {
		return slices.DeleteFunc(exits, func(r *recipe) bool { return r.doubt == unlikely })
	}
	entries := p.entryRecipes(reached)
	for _, exit := range exits {
		if agreed := p.agree(reached, exit); agreed && reached.assumed {
			return append([]*recipe{exit}, spares(entries)...)
		} else if agreed {
			// The exit names the register that the code itself trusts, and may know where more are saved.
			return append([]*recipe{exit.joined(entries, p.sp)}, spares(entries)...)
		}
	}
	if reached.assumed && len(exits) > 0 && exits[0].doubt <= pastCall {
		return append(exits, entries...)
	}
	return append(entries, exits...)
}

// doubt ranks the ways in which a run forward can end.
type doubt uint8

const (
	certain doubt = iota
	// pastCall is an exit behind a call, which may be one that never returns.
	pastCall
	// jumpsAway is a jump through a pointer with the stack as it is at the pc.
	jumpsAway
	// unlikely is an exit that counts only if a run from the entry agrees: a jump that may be a switch,
	// or one behind a call that shows signs of not returning.
	unlikely
)

// recipe gives a caller's registers in terms of those at the pc.
type recipe struct {
	values [registerCount]value
	// pending are the stores that are yet to happen, so that memory does not show them.
	pending []slot
	doubt   doubt
	// spare is set for a recipe that serves only when the better ones cannot be followed.
	spare bool
}

// spares are for a frame whose frame pointer is not known, such as one that a scan has found.
func spares(recipes []*recipe) []*recipe {
	for _, r := range recipes {
		r.spare = true
	}
	return recipes
}

// joined returns r with the saved registers as the function's entry shows them, where it does.
func (r *recipe) joined(entries []*recipe, sp backtrace.Register) *recipe {
	i := slices.IndexFunc(entries, func(entry *recipe) bool { return entry.values[sp].base == r.values[sp].base })
	if i < 0 {
		return r
	}
	joined := *entries[i]
	for i, v := range joined.values {
		switch own := r.values[i]; {
		case v.kind == unknown && own.kind == loaded && len(r.pending) == 0:
			joined.values[i] = own
		case v == initial(backtrace.Register(i)) && own.kind == loaded:
			joined.values[i] = value{} // One of the two runs has passed a call that never returns.
		}
	}
	return &joined
}

func (r *recipe) follow(p *program, registers *backtrace.Registers) (caller backtrace.Registers, ok bool) {
	sp, hasSP := r.evaluate(p, registers, r.values[p.sp])
	if own, known := registers.Get(p.sp); !hasSP || known && sp < own {
		return caller, false
	}
	pc, hasPC := r.evaluate(p, registers, r.values[p.pc])
	caller.Set(p.sp, sp)
	caller.Set(p.pc, pc)
	for register := range p.calleeSaved.All {
		if word, known := r.evaluate(p, registers, r.values[register]); known {
			caller.Set(register, word)
		}
	}
	return caller, hasPC
}

func (r *recipe) evaluate(p *program, registers *backtrace.Registers, v value) (backtrace.Address, bool) {
	address, known := p.address(registers, v)
	if !known || v.kind == sum {
		return address, known
	}
	for _, store := range r.pending {
		if at, known := p.address(registers, store.at); known && at == address && store.at.base != v.base {
			if store.holds.kind != sum {
				return 0, false
			}
			return p.address(registers, store.holds)
		}
	}
	word, err := memory.Word(p.memory, p.arch, address)
	return word, err == nil
}

// address returns the sum that a value is, or is loaded from.
func (p *program) address(registers *backtrace.Registers, v value) (backtrace.Address, bool) {
	base, known := registers.Get(v.base)
	return memory.Wrap(p.arch, base.Add(v.distance())), known && v.kind >= sum
}
