package walk

import (
	"cmp"
	"iter"
	"slices"
	"strings"

	"github.com/stackstitch/stackstitch/annotate/report"
	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/managed"
)

// addPasted brings a thread's pasted rows into its stack. If the stack has been walked, and the walk agrees
// with the rows and knows more, the rows annotate it. Otherwise they are the stack.
func (t *Target) addPasted(stack *Stack) {
	pasted := stack.Pasted
	rows := t.nameRows(stack.Thread)
	trusted := len(trustedReturnAddresses(t.Process.Arch, pasted.Frames))
	if len(stack.Frames) > 0 && (len(rows) == 0 || countPhysical(stack.Frames) > trusted+1 && agreement(stack.Frames, rows) > 0) {
		stack.Frames = annotate(stack.Frames, rows)
	} else {
		stack.Frames, stack.End, stack.EndReason = rows, report.EndOfPaste, ""
	}
	stack.Exception = pastedException(pasted.Exception)
	if stack.End == report.EndOfPaste && len(pasted.Notes) > 0 {
		stack.EndReason = "The paste ends with rows that are not frames: " + strings.Join(pasted.Notes, "; ")
	}
}

func pastedException(exception *backtrace.Exception) *report.Exception {
	if exception == nil {
		return nil
	}
	shown := &report.Exception{Type: exception.Type, Message: exception.Message, Inner: pastedException(exception.Inner)}
	for i := range exception.Frames {
		shown.Frames = append(shown.Frames, rowFrame(&exception.Frames[i]))
	}
	return shown
}

// calls yields the rows of each physical frame, the inlined ones first, with the pc that one of them gives.
func calls(rows []backtrace.Frame) iter.Seq2[[]backtrace.Frame, *backtrace.Address] {
	return func(yield func([]backtrace.Frame, *backtrace.Address) bool) {
		for len(rows) > 0 {
			n := 1
			pc := rows[0].PC
			for ; n < len(rows) && rows[n-1].Inlined; n++ {
				if rows[n].PC != nil {
					pc = rows[n].PC
				}
			}
			if !yield(rows[:n], pc) {
				return
			}
			rows = rows[n:]
		}
	}
}

// trustedReturnAddresses returns the pcs of the rows after the first, as far as the debugger had tables:
// up to the first that is in no module.
func trustedReturnAddresses(arch backtrace.Arch, rows []backtrace.Frame) []backtrace.Address {
	var addresses []backtrace.Address
	first := true
	for call, pc := range calls(rows) {
		if !first && pc != nil {
			addresses = append(addresses, arch.ReturnPC(*pc).Address())
		}
		if first = false; call[0].Kind == backtrace.Unknown {
			break
		}
	}
	return addresses
}

// nameRows returns a frame for each row, named from images or the perf map where the row has no name.
func (t *Target) nameRows(thread *backtrace.Thread) []Frame {
	var frames []Frame
	arch := t.Process.Arch
	// An exception's trace starts at a call; a debugger's, at the instruction that was stopped.
	interrupted := thread.Pasted.Exception == nil
	for call, pc := range calls(thread.Pasted.Frames) {
		var registers *backtrace.Registers
		if len(frames) == 0 && thread.Registers != (backtrace.Registers{}) {
			registers = &thread.Registers
			if word, known := registers.Get(arch.PC()); known && pc == nil {
				pc = &word
			}
		}
		interrupted = interrupted && (pc != nil || call[0].Kind != backtrace.Managed)
		for i := range call {
			frame := Frame{Frame: new(rowFrame(&call[i])), Row: &call[i], Registers: registers, Image: t.moduleOf(&call[i])}
			frame.Interrupted = interrupted
			if word := cmp.Or(call[i].PC, pc); word != nil && (registers != nil || call[i].PC != nil) {
				frame.At = frame.pcOf(arch, *word)
				frame.PC = new(frame.At.Address())
			}
			frames = append(frames, t.identify(frame)...)
		}
		interrupted = call[len(call)-1].Kind == backtrace.Trampoline
	}
	return frames
}

func (f *Frame) pcOf(arch backtrace.Arch, word backtrace.Address) backtrace.PC {
	if !f.Interrupted {
		return arch.ReturnPC(word)
	}
	var registers backtrace.Registers
	if f.Registers != nil {
		registers = *f.Registers
	}
	return arch.InterruptedAt(word, &registers)
}

func rowFrame(row *backtrace.Frame) report.Frame {
	frame := report.Frame{
		Kind: row.Kind, FoundBy: report.ByPaste, SP: row.SP, Inlined: row.Inlined,
		Function: row.Function, Parameters: row.Parameters, FunctionOffset: row.FunctionOffset,
		Module: (&backtrace.Module{Path: row.Module}).Name(), ModuleOffset: row.ModuleOffset,
		File: row.File, Line: row.Line, ILOffset: row.ILOffset, Token: report.Token(row.Token),
		Repeats: row.Repeats, Notes: row.Notes, Unreadable: row.Unreadable,
	}
	for _, argument := range row.Arguments {
		frame.Arguments = append(frame.Arguments, report.Argument{Name: argument.Name, Value: argument.Value})
	}
	if row.Kind == backtrace.Managed && row.Function != "" {
		frame.Display = managed.ReadableName(row.Function) + row.Parameters
	}
	return frame
}

// moduleOf returns the module that a row names, or nil.
func (t *Target) moduleOf(row *backtrace.Frame) *backtrace.Module {
	if row.PC != nil {
		if module := t.Modules.At(*row.PC); module != nil {
			return module
		}
	}
	return t.modulesByName[row.Module]
}

// byName maps each path and file name to the first module that has it.
func byName(modules []*backtrace.Module) map[string]*backtrace.Module {
	named := make(map[string]*backtrace.Module, 2*len(modules))
	for _, module := range slices.Backward(modules) {
		named[module.Path], named[module.Name()] = module, module
	}
	delete(named, "")
	return named
}

// identify adds what the images and the perf map know of a row that has no name.
func (t *Target) identify(frame Frame) []Frame {
	at := frame.At
	switch {
	case frame.Function != "" || frame.Kind == backtrace.Trampoline || frame.Unreadable != "":
		return []Frame{frame}
	case frame.Image != nil && frame.ModuleOffset != nil && frame.Image.Base != 0 && (frame.PC == nil || isMadeUp(frame.Image.Base)):
		at = frame.pcOf(t.Process.Arch, frame.Image.Base+backtrace.Address(*frame.ModuleOffset))
	case frame.PC == nil:
		return []Frame{frame}
	}
	s := t.siteAt(at)
	// An assembly is mapped twice, so an offset in it may count from the wrong place.
	misplaced := s.isManaged() && !at.Interrupted() && s.afterCall == no
	if misplaced || s.module == nil && t.namesOf(s)[0].Kind == backtrace.Unknown {
		return []Frame{frame}
	}
	var frames []Frame
	for _, named := range t.namesOf(s) {
		known := frame
		known.Frame = &named
		known.PC, known.SP, known.FoundBy = frame.PC, frame.SP, frame.FoundBy
		if frame.Module != "" && (frame.ModuleOffset != nil || named.Module == "") {
			known.Module, known.ModuleOffset = frame.Module, frame.ModuleOffset
		}
		if frame.Kind == backtrace.Managed && named.Function == "" {
			known.Kind = backtrace.Managed
		}
		frames = append(frames, known)
	}
	frames[0].Notes = frame.Notes
	for i := range frames {
		frames[i].Repeats = frame.Repeats
	}
	return frames
}

func namesModule(row *backtrace.Frame, module *backtrace.Module) bool {
	return row.Module != "" && (row.Module == module.Path || row.Module == module.Name())
}
