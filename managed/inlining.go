package managed

import (
	"slices"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/cpu/disasm"
	"github.com/stackstitch/stackstitch/internal/dotnet/debuginfo"
	"github.com/stackstitch/stackstitch/internal/dotnet/il"
)

// Inlining is what a frame's IL, or the JIT's record, adds to its Position.
type Inlining struct {
	// Inlined are the methods that were inlined at the frame's place, innermost first.
	Inlined []InlinedCall
	// Source is set where the IL shows that the frame's own line is another than the JIT's map gives, or is not known.
	Source *Source
	// AfterMissing is set when methods that cannot be named lie just inside the frame's own.
	AfterMissing bool
}

// InlinedCall is a method that has no frame of its own.
type InlinedCall struct {
	Position
	// Inferred is set when it is known from the IL, and not from the JIT's record.
	Inferred     bool
	AfterMissing bool
}

// explanation is the ways in which the code at a place may have come to be.
type explanation struct {
	chains []chain
	// recorded counts the links that the JIT's record vouches for.
	recorded int
	// moved is set when the chains start outside the statement that the JIT's map gives.
	moved bool
	// missing is set when there is no chain, and there must be one.
	missing bool
}

// Inlining says which methods were inlined at a frame's place. A pc in an exception's trace must go through Traced.
func (c *Code) Inlining(pc backtrace.PC, callee Callee) Inlining {
	own, tree := c.ownIL()
	if own == nil {
		return Inlining{}
	}
	g := c.goalAt(pc, callee)
	e, isRecorded := c.recall(pc, g, tree)
	if !isRecorded && (!callee.Bystander || !own.isOfBaseLibrary() || g.method != nil && !g.method.isOfBaseLibrary()) {
		e = c.infer(own, pc, g)
	}
	inlining := c.conclude(e, pc)
	if g.left && len(inlining.Inlined) > 0 {
		inlining.Inlined[0].AfterMissing = true
	} else if g.left {
		inlining.AfterMissing = true
	}
	return inlining
}

// ownIL returns the IL that the code was compiled from, or nil, and any record of what was inlined.
func (c *Code) ownIL() (*ilMethod, *inlineTree) {
	if c.Kind != JITCode && c.Kind != ReadyToRunCode {
		return nil, nil
	}
	r, own, jit := c.runtime, c.method().ilMethod(), c.jit
	switch {
	case c.method().token == 0 && jit != nil:
		return r.emittedMethod(jit.MethodDesc), nil
	case own == nil || len(own.body()) == 0 || len(c.bounds()) == 0: // a profiler may have replaced the IL
		return nil, nil
	case jit != nil:
		if rich := r.core.Inlining(jit); rich != nil && c.isOriginal(rich) {
			return own, r.newInlineTree(rich)
		}
	}
	return own, nil
}

// isOriginal reports whether the JIT's record is of the assembly's IL. A profiler's map corrects only the bounds.
func (c *Code) isOriginal(rich *debuginfo.Rich) bool {
	body := c.method().ilMethod().body()
	return !slices.ContainsFunc(rich.Bounds, func(b debuginfo.RichBound) bool {
		_, found := body.Index(uint32(b.IL))
		return b.Node == 0 && b.IL >= 0 && !found
	})
}

// recall starts from the statement that the JIT recorded. That may hold more: what an inlined method returns is
// computed as part of its caller's statement.
func (c *Code) recall(pc backtrace.PC, g goal, tree *inlineTree) (explanation, bool) {
	if tree == nil {
		return explanation{}, false
	}
	// The record has no bound for code that belongs to no statement, which then seems to be of the one before.
	statement, mapped := c.statementAt(pc)
	bound, isBound := tree.At(c.instructionOffset(pc))
	isBound = isBound && c.bounds().Run(c.instructionOffset(pc)).Native <= bound.Native
	if !mapped {
		statement = wholeMethod
	}
	path, known := tree.pathTo(bound.Node, statement)
	innermost := tree.scope(bound.Node)
	if !known || innermost.ilMethod == nil {
		return explanation{}, false
	}
	here := append(slices.Clip(path), link{ilMethod: innermost.ilMethod, offset: uint32(bound.IL)})
	if g.kind != noGoal {
		s := c.newSearch(g, tree)
		if isBound {
			chains := s.from(innermost, span{uint32(bound.IL), tree.StatementEnd(bound)}, descent{})
			for i := range chains {
				chains[i] = slices.Concat(path, chains[i])
			}
			if len(chains) > 0 && !s.exhausted {
				return explanation{chains: chains, recorded: len(here)}, true
			}
		}
		for _, part := range c.partsToSearch(pc, g) {
			if chains := s.from(tree.scope(0), part, descent{}); len(chains) > 0 && !s.exhausted && (g.kind != throws || part == statement || makesException(chains)) {
				return explanation{chains: chains, moved: !mapped || part != statement}, true
			}
		}
	}
	// The IL may tell what a record has lost.
	if !isBound || bound.Node == 0 && g.kind != noGoal && tree.isCut() {
		return explanation{}, !tree.isCut()
	}
	return explanation{chains: []chain{here}, recorded: len(here)}, true
}

// statementAt returns the IL that the JIT's map gives for a place, if it has an entry for that very code.
func (c *Code) statementAt(pc backtrace.PC) (span, bool) {
	run := c.bounds().Run(c.instructionOffset(pc))
	return span{uint32(run.IL), c.bounds().StatementEnd(uint32(run.IL))}, run.IL >= 0
}

// partsToSearch returns the statement that the JIT's map gives, and then the whole method, if the goal is exact
// enough to be told there.
func (c *Code) partsToSearch(pc backtrace.PC, g goal) (parts []span) {
	statement, mapped := c.statementAt(pc)
	if mapped {
		parts = append(parts, statement)
	}
	if g.kind != faults && (!mapped || g.kind == throws || g.sure && g.method != nil && (g.dispatch == fixed || g.kind == callsNative)) {
		parts = append(parts, wholeMethod)
	}
	return parts
}

// The most weight at which a chain is believed. The less that is known of where it starts and of the methods on
// its way, the likelier it is to be a coincidence. docs/inlining.md has the precision that these give.
const (
	weightInStatement   = 192
	weightInMethod      = 96
	weightDevirtualised = 96
)

// infer looks for the calls that lead from the frame's statement to its goal.
func (c *Code) infer(own *ilMethod, pc backtrace.PC, g goal) explanation {
	if g.kind == noGoal || g.kind == faults && !c.startsStatement(pc) || own.reference != nil && own.tables.IsDebugBuild() {
		return explanation{}
	}
	statement, mapped := c.statementAt(pc)
	// Most statements do what the frame is doing themselves, and then no chain can be the only one.
	if mapped && len(c.direct(own, statement, g)) > 0 {
		return explanation{}
	}
	for _, part := range c.partsToSearch(pc, g) {
		e, s := explanation{moved: !mapped || part != statement}, c.newSearch(g, nil)
		s.believed = weightInStatement
		if e.moved && own.reference != nil { // a dynamic method has no map, and little else in it
			s.believed = weightInMethod
		}
		e.chains = s.from(scope{ilMethod: own}, part, descent{})
		if !s.believes(e.chains) && s.opaque && c.Kind == JITCode && (g.dispatch == fixed || g.kind == callsNative) {
			s = c.newSearch(g, nil)
			s.believed, s.devirtualised = weightDevirtualised, true
			e.chains = s.from(scope{ilMethod: own}, part, descent{})
		}
		if s.believes(e.chains) && (g.kind != faults || s.isSureOfFault(e.chains)) && (g.kind != throws || !e.moved || makesException(e.chains)) {
			e.chains = s.withTailCalls(e.chains)
			return e
		}
		if s.opaque || s.exhausted || len(e.chains) > 0 {
			break
		}
	}
	return explanation{missing: c.mustBeMissing(own, g)}
}

func (s *search) believes(chains []chain) bool {
	return !s.exhausted && slices.ContainsFunc(chains, func(c chain) bool { return c.weight() <= s.believed })
}

// makesException reports whether a chain throws what it has just made. Any other throw fits every type of exception.
func makesException(chains []chain) bool {
	return slices.ContainsFunc(chains, func(c chain) bool {
		last := c[len(c)-1]
		i, _ := last.body().Index(last.offset)
		return i > 0 && last.body()[i-1].Opcode == il.Newobj
	})
}

// isSureOfFault doubts a statement that uses the base class library, for much of which the JIT has code of its own,
// or a constructor, whose stores the JIT moves freely.
func (s *search) isSureOfFault(chains []chain) bool {
	return !s.opaque && !slices.ContainsFunc(chains, func(c chain) bool {
		return c[len(c)-1].isOfBaseLibrary() || slices.ContainsFunc(c[1:], func(l link) bool { return l.Name == ".ctor" })
	})
}

// startsStatement reports whether the code runs straight from the start of a statement to pc. After a branch, it may
// be another statement's that has no bound.
func (c *Code) startsStatement(pc backtrace.PC) bool {
	const maxDistance = 64
	distance := c.offsetOf(pc) - c.bounds().Run(c.offsetOf(pc)).Native
	if distance > maxDistance {
		return false
	}
	// An exception's trace may have an address inside the instruction.
	r, start, code := c.runtime, pc.Address().Add(-int64(distance)), make([]byte, distance+disasm.MaxLength)
	code = code[:r.memory.Read(start, code)]
	var in disasm.Instruction
	for at := 0; at < int(distance); at += in.Length {
		if in.Decode(r.arch, code[at:], start.Add(int64(at)), r.arch == backtrace.ARM) != nil || in.Flow != disasm.Continues {
			return false
		}
	}
	return true
}

// direct returns the instructions of a part of a method that meet a goal themselves.
func (c *Code) direct(own *ilMethod, part span, g goal) (offsets []uint32) {
	s := c.newSearch(g, nil)
	for i, in := range own.body() {
		if part.contains(in.Offset) && s.isMetBy(own, i) {
			offsets = append(offsets, in.Offset)
		}
	}
	return offsets
}

// mustBeMissing reports whether no instruction of the method can have made the frame's call. The JIT itself adds
// calls of CoreLib, and through a computed call anything may have been reached by a tail call.
func (c *Code) mustBeMissing(own *ilMethod, g goal) bool {
	isNamed := g.method != nil && g.dispatch != computed && g.method.assembly.name != "System.Private.CoreLib.dll" && g.method.Name != ".cctor"
	return g.sure && (isNamed || g.kind == callsNative && g.method != nil) && len(c.direct(own, wholeMethod, g)) == 0
}

// withTailCalls adds, where the machine code does not tell what was called, the readings in which the last methods
// of a chain were not inlined, and have left the stack by tail calls.
func (s *search) withTailCalls(chains []chain) []chain {
	if s.dispatch != unknownDispatch || s.kind != calls && (s.kind != callsNative || s.sure) {
		return chains
	}
	for _, c := range chains {
		for ; len(c) > 1 && c[len(c)-1].tail; c = c[:len(c)-1] {
			chains = append(chains, c[:len(c)-1])
		}
	}
	return chains
}

// conclude keeps what all the chains agree on: the methods with which they start, and those with which they end.
func (c *Code) conclude(e explanation, pc backtrace.PC) (inlining Inlining) {
	if len(e.chains) == 0 {
		return Inlining{AfterMissing: e.missing}
	}
	// agreed returns the place that all chains have at some index, if they have the same method there.
	agreed := func(index func(chain) int) (method *ilMethod, line Source, same bool) {
		first := e.chains[0][index(e.chains[0])]
		line = first.lineAt(first.offset)
		for _, other := range e.chains[1:] {
			l := other[index(other)]
			if l.ilMethod != first.ilMethod {
				return nil, Source{}, false
			}
			if l.offset != first.offset {
				if line.ILOffset = nil; !line.isOf(l.lineAt(l.offset)) {
					line = Source{}
				}
			}
		}
		return first.ilMethod, line, true
	}
	shortest := len(slices.MinFunc(e.chains, func(a, b chain) int { return len(a) - len(b) }))
	var outer, inner []InlinedCall
	for i := 1; i < shortest; i++ {
		m, line, same := agreed(func(chain) int { return i })
		if !same {
			break
		}
		outer = append(outer, m.inlinedAt(line, i >= e.recorded))
	}
	for i := 1; i < shortest-len(outer); i++ {
		m, line, same := agreed(func(c chain) int { return len(c) - i })
		if !same {
			break
		}
		inner = append(inner, m.inlinedAt(line, true))
	}
	if between := shortest > 1+len(outer)+len(inner); len(outer) > 0 {
		outer[len(outer)-1].AfterMissing = between
	} else {
		inlining.AfterMissing = between
	}
	slices.Reverse(outer)
	inlining.Inlined = slices.Concat(inner, outer)

	_, line, _ := agreed(func(chain) int { return 0 })
	if mapped := c.lineAt(pc); e.chains[0][0].reference != nil && !line.isOf(mapped) && (e.moved || line.Line != 0) {
		inlining.Source = &line
	}
	return inlining
}

// lineAt returns the place of an instruction in the source.
func (m *ilMethod) lineAt(offset uint32) Source {
	if m.reference == nil || offset == nowhere {
		return Source{}
	}
	return m.assembly.lineAt(m.Method, offset)
}

// position has what holds of every place in the method.
func (m *ilMethod) position() Position {
	return method{name: m.name(), token: m.Method, assembly: m.assembly, definedIn: m.tables}.position()
}

func (m *ilMethod) inlinedAt(line Source, inferred bool) InlinedCall {
	position := m.position()
	position.Source = line
	return InlinedCall{Position: position, Inferred: inferred}
}
