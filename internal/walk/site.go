package walk

import (
	"errors"
	"io"
	"sort"
	"sync"

	"github.com/stackstitch/stackstitch/annotate/report"
	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/dwarfcfi"
	"github.com/stackstitch/stackstitch/internal/machine/abi"
	"github.com/stackstitch/stackstitch/internal/machine/disasm"
	"github.com/stackstitch/stackstitch/internal/machine/elffile"
	"github.com/stackstitch/stackstitch/managed"
)

// site is all that can be said of a place in the code without knowing a stack.
type site struct {
	pc     backtrace.PC
	module *backtrace.Module
	// code is set for managed code and the runtime's stubs; entry for code that an ELF image describes.
	code  *managed.Code
	entry *dwarfcfi.Entry
	// executable tells whether the address can be code at all.
	executable answer
	// afterCall tells whether a return address follows call.
	afterCall answer
	call      disasm.Call
	// trampoline is set where a signal frame lies at SP.
	trampoline *abi.Trampoline
	// faultWrapper is set for the frame that CoreCLR fakes on top of a faulting one.
	faultWrapper bool
	// outermost is set in the program's entry point, and where a thread starts.
	outermost bool
	// names are worked out only for the sites that a report shows.
	names []report.Frame
	named sync.Once
}

// answer is a yes or a no that the input may be unable to give.
type answer uint8

const (
	cannotTell answer = iota
	yes
	no
)

func answerOf(holds bool) answer {
	if holds {
		return yes
	}
	return no
}

// entryPointReach is how far into a program's entry point its one call lies, at most.
const entryPointReach = 0x50

var errNoImage = errors.New("the module's file is missing")

func (t *Target) siteAt(pc backtrace.PC) *site {
	return t.sites.Get(pc, func() *site { return t.survey(pc) })
}

func (t *Target) survey(pc backtrace.PC) *site {
	address := pc.Lookup()
	s := &site{pc: pc, module: t.Modules.At(address), code: t.Runtime.CodeAt(address)}
	if s.code == nil && s.module != nil {
		t.surveyNative(s)
	}
	s.executable = t.isExecutable(s)
	if s.executable == no && t.abi != nil && pc.Address()%pageSize == 0 && t.abi.TrampolineAt(t.Memory, pc.Address()) != nil {
		s.executable = yes // no call comes before a trampoline, so it may be the first code in its mapping
	}
	if t.abi == nil || s.executable == no {
		return s
	}
	if !pc.Interrupted() {
		var verdict disasm.Verdict
		if s.call, verdict = disasm.CallBefore(t.Process.Arch, t.Memory, pc); verdict != disasm.Absent {
			s.afterCall = answerOf(verdict == disasm.Yes)
		}
	}
	if s.code != nil {
		return s
	}
	if s.afterCall == yes && s.module != nil && s.module == t.Runtime.Identity().Module {
		s.trampoline, s.faultWrapper = t.abi.FaultWrapperAt(t.Memory, pc.Address())
	}
	if !s.faultWrapper {
		s.trampoline = t.abi.TrampolineAt(t.Memory, pc.Address())
	}
	entry := t.Process.Arch.ReturnPC(t.Process.Entry).Address()
	s.outermost = !pc.Interrupted() && (entry != 0 && address-entry < entryPointReach ||
		s.entry == nil && t.abi.ExitsThread(t.Memory, pc.Address()))
	return s
}

func (t *Target) surveyNative(s *site) {
	table, err := t.tableOf(s.module)
	if err != nil {
		return
	}
	if s.entry, _ = table.Find(s.offset()); s.entry != nil && s.entry.LSDA != 0 {
		s.code = t.Runtime.CompiledCode(s.module, s.entry.Start, s.entry.End, s.entry.LSDA)
	}
}

func (t *Target) tableOf(module *backtrace.Module) (*dwarfcfi.Table, error) {
	return t.tables.Get(module, func() (*dwarfcfi.Table, error) {
		image := t.Images.Image(module)
		if image.File == nil || module.Base == 0 {
			return nil, errNoImage
		}
		return dwarfcfi.Open(image.File, func() io.ReaderAt { return t.debugFile(module, image.File) })
	})
}

func (t *Target) debugFile(module *backtrace.Module, image io.ReaderAt) io.ReaderAt {
	file, err := elffile.Open(image)
	if err != nil {
		return nil
	}
	return t.Images.Companion(module, file.DebugFile())
}

// offset returns where in its module the site's instruction lies.
func (s *site) offset() backtrace.Offset { return backtrace.Offset(s.pc.Lookup() - s.module.Base) }

// followsNoCall reports whether the site is a return address that no call, and no kernel, can have stored.
func (s *site) followsNoCall() bool { return s.afterCall == no && s.trampoline == nil }

func (s *site) isManaged() bool { return s.code != nil && s.code.Kind != managed.StubCode }

// hasTable reports whether unwind information describes the site.
func (s *site) hasTable() bool {
	return s.entry != nil || s.trampoline != nil || s.isManaged()
}

const (
	// lowestCode is below any mapping: Linux keeps the first page free, and by default the first sixteen.
	lowestCode     = 0x1000
	aboveUserSpace = 1 << 56
)

func (t *Target) isExecutable(s *site) answer {
	address := s.pc.Lookup()
	if s.pc.Address() < lowestCode {
		return no
	}
	regions := t.Process.Regions
	i := sort.Search(len(regions), func(i int) bool { return regions[i].End > address })
	listed := i < len(regions) && regions[i].Contains(address)
	switch {
	case listed && regions[i].Execute, s.entry != nil:
		return yes
	case t.Process.Source == backtrace.KernelCore:
		return no // only the kernel lists every mapping, with its true permissions
	case s.code != nil:
		return yes
	case listed && regions[i].Write, address >= aboveUserSpace && s.module == nil:
		return no
	}
	if t.PerfMap != nil {
		if _, named := t.PerfMap.At(address); named {
			return yes
		}
	}
	return cannotTell
}
