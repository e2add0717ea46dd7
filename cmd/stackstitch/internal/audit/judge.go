package audit

import (
	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/cpu/disasm"
	"github.com/stackstitch/stackstitch/internal/cpu/simulate"
)

// maxPadding is how many instructions of padding are looked past.
const maxPadding = 16

// claim is what a table says at an instruction: the caller's SP is depth bytes above the register.
// The register is NoRegister where the table says nothing so simple.
type claim struct {
	register backtrace.Register
	depth    int64
}

var noClaim = claim{register: backtrace.NoRegister}

// function is code that has an unwind entry. The image counts as loaded at address 0.
type function struct {
	start, end backtrace.Offset
	thumb      bool
	name       func() string
	code       backtrace.Memory
	// entry is the claim at the first instruction, and claimAt that before the instruction at an offset.
	entry   claim
	claimAt func(backtrace.Offset) claim
}

func (f *function) span() span { return span{f.start, f.end, f.name()} }

// judge compares the table with the code at each call, and returns the calls.
func (r *result) judge(f *function) []*simulate.CallSite {
	r.Functions++
	giveUp := func(why reason) { r.Unjudged = append(r.Unjudged, unjudged{f.span(), why}) }
	if f.entry.register != r.Arch.SP() {
		giveUp(startsInside)
		return nil
	}
	if r.allowance -= int64(min(f.end-f.start, 1<<40)); r.allowance < 0 {
		return nil
	}
	trace, err := simulate.Measure(r.Arch, f.code, f.subject(r.Arch))
	if err != nil {
		giveUp(cannotFollow)
		return nil
	}
	var bad []badCall
	compared, why := 0, noRule
	for _, site := range trace.Calls {
		at := backtrace.Offset(site.Call.Address)
		claimed := f.claimAt(at)
		depth, known := site.Depth(claimed.register)
		switch {
		case claimed == noClaim:
		case !known:
			why = varies
		case depth != claimed.depth:
			bad = append(bad, badCall{at, site.Call.String(), r.Arch.RegisterName(claimed.register), claimed.depth, depth})
			fallthrough
		default:
			compared++
		}
	}
	switch r.CallsCompared += compared; {
	case len(bad) > 0:
		r.Mismatches = append(r.Mismatches, mismatch{f.span(), bad})
	case compared > 0:
		r.Agree++
	case len(trace.Calls) > 0:
		giveUp(why)
	case trace.Lost:
		giveUp(cannotFollow)
	default:
		r.WithoutCalls++
	}
	return trace.Calls
}

// subject describes the function to the simulator. A call's own effect is not in the function's code, so it is
// taken from the table: where the claim changes across a call, an x86 callee has removed arguments, and any other
// does not return.
func (f *function) subject(arch backtrace.Arch) simulate.Function {
	across := func(call *disasm.Instruction) (before, after claim) {
		return f.claimAt(backtrace.Offset(call.Address)), f.claimAt(f.pastPadding(arch, backtrace.Offset(call.End())))
	}
	subject := simulate.Function{
		Range: backtrace.Range{Start: backtrace.Address(f.start), End: backtrace.Address(f.end)}, Thumb: f.thumb, Depth: f.entry.depth,
	}
	subject.Returns = func(call *disasm.Instruction) bool {
		before, after := across(call)
		return before == after || before == noClaim || arch == backtrace.X86 && before.register == after.register && after.depth < before.depth
	}
	if arch == backtrace.X86 {
		subject.Popped = func(call *disasm.Instruction) int64 {
			if before, after := across(call); before.register == arch.SP() && after.register == arch.SP() {
				return before.depth - after.depth
			}
			return 0
		}
	}
	return subject
}

func (f *function) pastPadding(arch backtrace.Arch, at backtrace.Offset) backtrace.Offset {
	for range maxPadding {
		in, err := disasm.At(arch, f.code, arch.EntryPC(backtrace.Address(at), f.thumb))
		if err != nil || !in.Padding {
			break
		}
		at = backtrace.Offset(in.End())
	}
	return at
}
