package symbolize

import (
	"cmp"
	"strings"

	"github.com/stackstitch/stackstitch/annotate/internal/callstack"
	"github.com/stackstitch/stackstitch/annotate/report"
	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/dotnet/names"
)

// Rows returns a thread's stack as it was pasted.
func (y *Symbolizer) Rows(thread *backtrace.Thread) *callstack.Stack {
	pasted := thread.Pasted
	stack := &callstack.Stack{
		Target: y.Target, Thread: thread, Pasted: pasted, Frames: y.nameRows(thread), End: report.EndOfPaste, Exception: pastedException(pasted.Exception),
	}
	if len(pasted.Notes) > 0 {
		stack.EndReason = "The paste ends with rows that are not frames: " + strings.Join(pasted.Notes, "; ")
	}
	return stack
}

// nameRows returns a frame for each row, named from images or the perf map where the row has no name.
func (y *Symbolizer) nameRows(thread *backtrace.Thread) []callstack.Frame {
	var frames []callstack.Frame
	arch := y.Process.Arch
	// An exception's trace starts at a call; a debugger's, at the instruction that was stopped.
	interrupted := thread.Pasted.Exception == nil
	for call, pc := range callstack.Calls(thread.Pasted.Frames) {
		var registers *backtrace.Registers
		if len(frames) == 0 && thread.Registers != (backtrace.Registers{}) {
			registers = &thread.Registers
			if word, known := registers.Get(arch.PC()); known && pc == nil {
				pc = &word
			}
		}
		interrupted = interrupted && (pc != nil || call[0].Kind != backtrace.Managed) || call[0].Interrupted
		for i := range call {
			frame := rowFrame(&call[i])
			frame.Registers, frame.Image, frame.Interrupted = registers, y.moduleOf(&call[i]), interrupted
			if word := cmp.Or(call[i].PC, pc); word != nil && (registers != nil || call[i].PC != nil) {
				frame.At = pcOf(&frame, arch, *word)
				frame.PC = new(frame.At.Address())
			}
			frames = append(frames, y.identify(frame)...)
		}
		interrupted = call[len(call)-1].Kind == backtrace.Trampoline
	}
	return frames
}

func pcOf(f *callstack.Frame, arch backtrace.Arch, word backtrace.Address) backtrace.PC {
	if !f.Interrupted {
		return arch.ReturnPC(word)
	}
	var registers backtrace.Registers
	if f.Registers != nil {
		registers = *f.Registers
	}
	return arch.InterruptedAt(word, &registers)
}

// moduleOf returns the module that a row names, or nil.
func (y *Symbolizer) moduleOf(row *backtrace.Frame) *backtrace.Module {
	if row.PC != nil {
		if module := y.Modules.At(*row.PC); module != nil {
			return module
		}
	}
	return y.modulesByName[row.Module]
}

func rowFrame(row *backtrace.Frame) callstack.Frame {
	place := &callstack.Place{
		Kind: row.Kind, Inlined: row.Inlined, Function: row.Function, Parameters: row.Parameters, FunctionOffset: row.FunctionOffset,
		Module: backtrace.FileName(row.Module), ModuleOffset: row.ModuleOffset,
		File: row.File, Line: row.Line, ILOffset: row.ILOffset, Token: report.Token(row.Token),
		Row: row, Repeats: row.Repeats, Notes: row.Notes, Unreadable: row.Unreadable,
	}
	for _, argument := range row.Arguments {
		place.Arguments = append(place.Arguments, report.Argument{Name: argument.Name, Value: argument.Value, Meaning: meaningOf(argument)})
	}
	if row.Kind == backtrace.Managed && row.Function != "" {
		place.Display = names.Readable(row.Function) + row.Parameters
	}
	return callstack.Frame{Place: place, SP: row.SP, FoundBy: report.ByPaste}
}

// identify adds what the images and the perf map know of a row that has no name.
func (y *Symbolizer) identify(row callstack.Frame) []callstack.Frame {
	at := row.At
	switch {
	case row.Function != "" || row.Kind == backtrace.Trampoline || row.Unreadable != "":
		return []callstack.Frame{row}
	case row.Image != nil && row.ModuleOffset == nil && row.Token != 0:
		return []callstack.Frame{y.nameByToken(row)}
	case row.Image != nil && row.ModuleOffset != nil && row.Image.Base != 0 && (row.PC == nil || callstack.BaseOf(row.Image) == nil):
		at = pcOf(&row, y.Process.Arch, row.Image.Base+backtrace.Address(*row.ModuleOffset))
	case row.PC == nil:
		return []callstack.Frame{row}
	}
	s := y.SiteAt(at)
	// An assembly is mapped twice, so an offset in it may count from the wrong place.
	misplaced := s.IsManaged() && !at.Interrupted() && !s.MayFollowCall()
	if misplaced || s.Module == nil && y.placesAt(s)[0].Kind == backtrace.Unknown {
		return []callstack.Frame{row}
	}
	var frames []callstack.Frame
	for _, place := range y.placesAt(s) {
		place.PC, place.At, place.Image, place.Row, place.Repeats = row.PC, row.At, row.Image, row.Row, row.Repeats
		if row.Module != "" && (row.ModuleOffset != nil || place.Module == "") {
			place.Module, place.ModuleOffset = row.Module, row.ModuleOffset
		}
		if row.Kind == backtrace.Managed && place.Function == "" {
			place.Kind = backtrace.Managed
		}
		named := row
		named.Place = &place
		frames = append(frames, named)
	}
	frames[0].Notes = row.Notes
	return frames
}

// nameByToken names a row of an earlier report, which was made without the method's assembly.
func (y *Symbolizer) nameByToken(row callstack.Frame) callstack.Frame {
	if p, found := y.Runtime.PositionOfToken(row.Image, uint32(row.Token), row.ILOffset); found {
		row.Place = new(inMethod(*row.Place, &p))
	}
	return row
}
