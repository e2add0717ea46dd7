package debugger

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/cpu/abi"
	"github.com/stackstitch/stackstitch/internal/process/loaded"
	"github.com/stackstitch/stackstitch/internal/process/memory"
)

// header is what a script says of a process.
type header struct {
	Debugger string `json:"debugger"`
	// Arch is in the debugger's words.
	Arch    string `json:"arch"`
	PID     int    `json:"pid"`
	Sysroot string `json:"sysroot"`
	// Program and Core are files on this machine.
	Program string `json:"program"`
	Core    string `json:"core"`
	// Auxv has entries of the auxiliary vector by their names.
	Auxv    map[string]backtrace.Address `json:"auxv"`
	Threads []thread                     `json:"threads"`
	Signal  *signal                      `json:"signal"`
	Regions []region                     `json:"regions"`
	// Libraries stand in for Mappings when the debugger has none.
	Mappings  []mapping `json:"mappings"`
	Libraries []library `json:"libraries"`
}

type thread struct {
	ID        int                          `json:"id"`
	Name      string                       `json:"name"`
	Registers map[string]backtrace.Address `json:"registers"`
}

type signal struct {
	Thread int `json:"thread"`
	Number int `json:"number"`
	// Code and Detail are si_code and the word after it, where the debugger has a siginfo.
	Code   *int32            `json:"code"`
	Detail backtrace.Address `json:"detail"`
}

type region struct {
	Start  backtrace.Address `json:"start"`
	End    backtrace.Address `json:"end"`
	Access string            `json:"access"`
}

// architectures has the starts of the debuggers' names, the more particular first.
var architectures = []struct {
	prefix string
	arch   backtrace.Arch
}{
	{"i386:x86-64", backtrace.X64}, {"x86_64", backtrace.X64}, {"i386:x64-32", ""}, {"i386", backtrace.X86}, {"i686", backtrace.X86},
	{"aarch64", backtrace.ARM64}, {"arm64", backtrace.ARM64}, {"arm", backtrace.ARM}, {"thumb", backtrace.ARM},
}

func (h *header) arch() backtrace.Arch {
	for _, known := range architectures {
		if strings.HasPrefix(h.Arch, known.prefix) {
			return known.arch
		}
	}
	return ""
}

func (h *header) process(m *remoteMemory) (*backtrace.Process, error) {
	arch := h.arch()
	source := map[string]backtrace.Source{"gdb": backtrace.GDBSession, "lldb": backtrace.LLDBSession}[h.Debugger]
	switch {
	case source == "":
		return nil, fmt.Errorf("the script is of %q; expected gdb or lldb", h.Debugger)
	case arch == "":
		return nil, fmt.Errorf("the process is %q; only x64, x86, ARM32 and ARM64 can be unwound", h.Arch)
	case len(h.Threads) == 0:
		return nil, fmt.Errorf("%s has no stopped thread", h.Debugger)
	}
	process := &backtrace.Process{
		Source: source, Arch: arch, PID: h.PID, Entry: h.Auxv["AT_ENTRY"], Signal: h.Signal.describe(),
		Regions: h.regions(), Memory: m, Arguments: loaded.Arguments(m, h.Auxv["AT_RANDOM"], h.Auxv["AT_EXECFN"]),
	}
	for _, t := range h.Threads {
		thread := &backtrace.Thread{ID: t.ID, Name: t.Name}
		abi.SetNamed(&thread.Registers, arch, t.Registers)
		if h.Signal != nil && h.Signal.Thread == t.ID {
			thread.Crashed, thread.Signal = true, process.Signal
		}
		process.Threads = append(process.Threads, thread)
	}
	process.Modules = h.modules(m, process.Regions)
	m.distrustZeros(process)
	return process, nil
}

func (s *signal) describe() *backtrace.Signal {
	if s == nil {
		return nil
	}
	if s.Code != nil {
		return abi.SignalInfo{Number: s.Number, Code: int(*s.Code), Detail: s.Detail}.Signal()
	}
	return &backtrace.Signal{Name: abi.SignalName(s.Number)}
}

// regions ascend and do not overlap.
func (h *header) regions() []backtrace.Region {
	slices.SortStableFunc(h.Regions, func(a, b region) int { return cmp.Compare(a.Start, b.Start) })
	var regions []backtrace.Region
	var last backtrace.Address
	for _, r := range h.Regions {
		if start := max(r.Start, last); start < r.End {
			last, regions = r.End, append(regions, memory.Region(start, r.End, r.Access))
		}
	}
	return regions
}
