package walk

import (
	"github.com/stackstitch/stackstitch/annotate/report"
	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/machine/disasm"
	"github.com/stackstitch/stackstitch/managed"
)

// nameSteps turns physical frames into named ones, each after the frames that are inlined in it.
// The first result points into the second.
func (t *Target) nameSteps(steps []*step, options Options) ([]Frame, []report.Frame) {
	var references [][]managed.Reference
	if options.References {
		references = t.Runtime.References(activations(steps))
	}
	count := 0
	for _, s := range steps {
		count += len(t.namesOf(s.site))
	}
	frames, reported, sps := make([]Frame, 0, count), make([]report.Frame, 0, count), make([]backtrace.Address, len(steps))
	for i, s := range steps {
		first, names := len(frames), t.namesOf(s.site)
		frames, reported = frames[:first+len(names)], append(reported, names...)
		for j := range names {
			frame := &frames[first+j]
			frame.Frame = &reported[first+j]
			frame.At, frame.Image, frame.Signal, frame.FoundBy = s.pc, s.imageOf(), s.signal, s.by
			if sp, known := s.registers.Get(t.Process.Arch.SP()); known {
				sps[i], frame.SP = sp, &sps[i]
			}
			if s.pc.Interrupted() {
				frame.Registers = new(s.registers)
			}
		}
		frames[first].AfterGap = s.gap
		frame := &frames[len(frames)-1]
		frame.Mismatch = s.mismatch
		if i+1 < len(steps) && steps[i+1].pc.Interrupted() && !s.hasTable() && steps[i+1].signal != nil {
			frame.Kind, frame.NoCFI = backtrace.Trampoline, false // known by its frame, since its code is missing
		}
		for _, record := range s.transitions {
			frame.Transitions = append(frame.Transitions,
				report.Transition{Type: record.Type, Address: record.Address, Method: record.Method()})
		}
		if !s.isManaged() {
			continue
		}
		frame.NotSafepoint = s.mustBeAtSafepoint() && !s.code.MayReturnTo(s.pc)
		if exact := s.code.Instantiation(activation(steps, i)); exact != "" {
			frame.Display = exact
		}
		if references != nil {
			frame.GCRefs = reportReferences(references[i])
		}
	}
	return frames, reported
}

// mustBeAtSafepoint reports whether a managed frame is in a call during which the collector can run. Helpers that
// never let it run call no managed code and leave no record; a method's own finally counts as part of it.
func (s *step) mustBeAtSafepoint() bool {
	// The pc in the record of an inlined P/Invoke is not the return address.
	if s.pc.Interrupted() || s.by == report.ByTransition {
		return false
	}
	return len(s.transitions) > 0 || s.callsManaged() && !s.code.Contains(s.callee.pc.Lookup())
}

func activations(steps []*step) []managed.Activation {
	all := make([]managed.Activation, len(steps))
	for i := range steps {
		all[i] = activation(steps, i)
	}
	return all
}

func activation(steps []*step, i int) managed.Activation {
	s := steps[i]
	a := managed.Activation{Code: s.code, PC: s.pc, Registers: &s.registers, Transitions: s.transitions}
	if i+1 < len(steps) && !steps[i+1].by.Inferred() && !steps[i+1].gap {
		a.CallerSP = steps[i+1].floor
	}
	return a
}

func reportReferences(references []managed.Reference) []report.GCRef {
	var reported []report.GCRef
	for _, reference := range references {
		reported = append(reported, report.GCRef(reference))
	}
	return reported
}

func (s *site) imageOf() *backtrace.Module {
	if s.code != nil && s.code.Module() != nil {
		return s.code.Module()
	}
	return s.module
}

// namesOf returns the frames that any stack has at a site: the inlined ones, then the physical one.
func (t *Target) namesOf(s *site) []report.Frame {
	s.named.Do(func() { s.names = t.name(s) })
	return s.names
}

func (t *Target) name(s *site) []report.Frame {
	frame := report.Frame{Kind: backtrace.Unknown, PC: new(s.pc.Address()), Interrupted: s.pc.Interrupted()}
	if s.module != nil {
		frame.Module = s.module.Name()
	}
	switch {
	case s.isManaged():
		return t.managedFrames(s, frame)
	case s.code != nil:
		frame.Kind, frame.Stub, frame.NoCFI = backtrace.Stub, t.stubKind(s), true
	case s.module != nil:
		return t.nativeFrames(s, frame)
	case s.trampoline != nil:
		frame.Kind = backtrace.Trampoline
	case s.executable != no:
		t.nameAnonymous(s, &frame)
	}
	return []report.Frame{frame}
}

func (t *Target) nativeFrames(s *site, frame report.Frame) []report.Frame {
	frame.Kind = backtrace.Native
	if s.entry == nil && t.nameUnreadAssembly(s, &frame) {
		return []report.Frame{frame}
	}
	if s.module.Base == 0 || s.pc.Address() < s.module.Base {
		return []report.Frame{frame}
	}
	frame.ModuleOffset = new(backtrace.Offset(s.pc.Address() - s.module.Base))
	if s.trampoline != nil && !s.faultWrapper {
		frame.Kind = backtrace.Trampoline
		return []report.Frame{frame}
	}
	// Without the image there is no telling whether it has a table.
	if t.ImageOf(s.module).IsWhole() && !s.hasTable() && !s.outermost {
		frame.NoCFI, frame.Stub = true, t.stubKind(s)
	}
	return withSymbols(frame, t.Symbols.At(s.module, s.offset()))
}

// nameUnreadAssembly reports whether a site is in an assembly whose file is missing, and says what it can of it.
func (t *Target) nameUnreadAssembly(s *site, frame *report.Frame) bool {
	offset, isListed := t.Runtime.AssemblyOffset(s.pc.Address())
	isOwnFile := managed.IsAssemblyName(s.module.Name()) // and not a part of a single-file program
	if !isOwnFile && !isListed {
		return false
	}
	if isOwnFile && isListed {
		frame.ModuleOffset = &offset
	}
	frame.Kind, frame.Code = backtrace.Managed, string(managed.ReadyToRunCode) // an assembly holds no other code
	t.nameFromPerfMap(s, frame)
	return true
}

// withSymbols returns a copy of frame for each symbol, or frame alone if there is none.
func withSymbols(frame report.Frame, symbols []backtrace.Symbol) []report.Frame {
	if len(symbols) == 0 {
		return []report.Frame{frame}
	}
	frames := make([]report.Frame, len(symbols))
	for i, symbol := range symbols {
		frames[i] = frame
		f := &frames[i]
		f.Function, f.Parameters, f.File, f.Line = symbol.Function, symbol.Parameters, symbol.File, symbol.Line
		if f.Inlined = i < len(symbols)-1; f.Inlined {
			f.NoCFI, f.Stub = false, ""
		} else if symbol.End != 0 && *frame.ModuleOffset >= symbol.Start {
			f.FunctionOffset = new(*frame.ModuleOffset - symbol.Start)
		}
	}
	return frames
}

func (t *Target) managedFrames(s *site, frame report.Frame) []report.Frame {
	position := s.code.Position(s.pc)
	frame.Kind, frame.Code = backtrace.Managed, string(s.code.Kind)
	frame.Module, frame.ModuleOffset, frame.FunctionOffset = position.Module, position.ModuleOffset, &position.Offset
	frame.Function, frame.Parameters, frame.Display = position.Function, position.Parameters, position.Display
	frame.Token, frame.ILOffset = report.Token(position.Token), position.ILOffset
	frame.File, frame.Line, frame.Funclet = position.File, position.Line, position.Funclet
	for _, region := range position.TryRegions {
		frame.TryRegions = append(frame.TryRegions, report.TryRegion(region))
	}
	if frame.Function == "" {
		t.nameFromPerfMap(s, &frame)
	}
	return []report.Frame{frame}
}

// nameAnonymous says what can be said of code in no module, of which the runtime has no record.
func (t *Target) nameAnonymous(s *site, frame *report.Frame) {
	frame.NoCFI = true
	t.nameFromPerfMap(s, frame)
	if frame.Kind != backtrace.Unknown {
		return
	}
	// Where the runtime's records can be read, code that they do not list is not a method.
	if frame.Stub = t.stubKind(s); frame.Stub != "" || s.executable == yes && !t.Runtime.MayBeJITCode(s.pc.Lookup()) {
		frame.Kind = backtrace.Stub
	}
}

func (t *Target) nameFromPerfMap(s *site, frame *report.Frame) {
	if t.PerfMap == nil {
		return
	}
	switch entry, listed := t.PerfMap.At(s.pc.Lookup()); {
	case !listed:
	case entry.Stub != "":
		frame.Kind, frame.Stub = backtrace.Stub, entry.Stub
	default:
		frame.Kind, frame.NoCFI = backtrace.Managed, false
		frame.Function, frame.Parameters = entry.Function, entry.Parameters
		frame.Display = managed.ReadableName(entry.Function) + entry.Parameters
		frame.FunctionOffset = new(backtrace.Offset(s.pc.Address() - entry.Start))
		if frame.Code == "" {
			frame.Code = string(managed.JITCode)
		}
		if frame.Module == "" && entry.Assembly != "" {
			frame.Module = entry.Assembly + ".dll"
		}
	}
}

// stubKind says what kind of stub a site is: by its instructions, or else by the runtime's records.
func (t *Target) stubKind(s *site) string {
	if kind := disasm.StubKind(t.Process.Arch, t.Memory, s.pc); kind != "" || s.code == nil {
		return kind
	}
	return s.code.Stub
}
