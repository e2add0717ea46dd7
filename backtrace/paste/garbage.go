package paste

import (
	"slices"
	"strings"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/text/anyof"
)

// lowestCode is the least address that Linux maps.
const lowestCode = 0x8000

// setGarbageAside finds where gdb, lost in code without unwind tables, began to print stack words as frames.
func (s *stack) setGarbageAside() {
	if s.Pasted.Dialect != backtrace.GDBText {
		return
	}
	rows := s.Pasted.Frames
	lost, named := -1, 0
	for i := range rows {
		switch frame := &rows[i]; {
		case lost >= 0 && s.isStackWord(frame, *rows[lost].PC):
			s.Pasted.Frames, s.Pasted.Garbage = rows[:lost+1:lost+1], rows[lost+1:]
			return
		case frame.Kind != backtrace.Unknown:
			// One word may point into a library by chance. After a few, gdb has found its way again.
			if named++; named >= 3 || frame.Kind == backtrace.Trampoline {
				lost = -1
			}
		case frame.PC == nil || frame.Unreadable != "":
		case *frame.PC < lowestCode && (i == 0 || rows[i-1].Kind == backtrace.Trampoline):
			// After a call through a null pointer, the return address is where gdb expects it.
		default:
			if named = 0; lost < 0 {
				lost = i
			}
		}
	}
}

// isStackWord reports whether a row cannot be code, in a process that has code at jitted.
func (s *stack) isStackWord(frame *backtrace.Frame, jitted backtrace.Address) bool {
	if isDataSymbol(frame.Function) {
		return true
	}
	if frame.PC == nil || frame.Function != "" {
		return false
	}
	pr, word := s.process, *frame.PC
	if region, listed := backtrace.Find(pr.Regions, word); listed {
		return !region.Execute
	}
	if frame.Module != "" {
		return false
	}
	const nearSP, lowestProgram = 256 << 10, 0x400000
	if sp, known := s.Registers.Get(pr.Arch.SP()); known && word-sp < nearSP {
		return true
	}
	if pr.wordSize == 4 {
		mainStacks := []backtrace.Range{{Start: 0x7e800000, End: 0x7f000000}, {Start: 0xbe800000, End: 0xc0000000}, {Start: 0xff800000, End: 1 << 32}}
		return word < lowestCode || slices.ContainsFunc(mainStacks, func(r backtrace.Range) bool { return r.Contains(word) && !r.Contains(jitted) })
	}
	// The first thread's stack is at the top of the address space, which the libraries share when gdb turns off randomisation.
	top := backtrace.Address(1 << 47)
	if pr.Arch == backtrace.ARM64 {
		top = 1 << 48
	}
	onMainStack := word >= top-(8<<20) || word >= top-(16<<30) && jitted < top-(32<<30)
	return word < lowestProgram || onMainStack || pr.Arch == backtrace.ARM64 && word%4 != 0
}

func isDataSymbol(name string) bool {
	member := name[strings.LastIndexByte(name, ':')+1:]
	return anyof.HasPrefix(name, "vtable for ", "typeinfo ", "VTT for ", "guard variable ", "main_arena", "_rtld_global", "_GLOBAL_OFFSET_TABLE_",
		"_IO_2_1_", "__bss_start", "__libc_stack_end") ||
		// The runtime's globals are g_pName and s_Name; GLib's functions are g_name.
		anyof.HasPrefix(member, "g_", "s_", "m_") && strings.ToLower(member) != member
}
