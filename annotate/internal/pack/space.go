package pack

import (
	"encoding/binary"
	"slices"

	"github.com/stackstitch/stackstitch/annotate/report"
	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/process/memory"
)

// addressSpace tells the structure of a process from its data.
type addressSpace struct {
	process *backtrace.Process
	modules memory.Modules
}

// isConstant reports whether a lies in code, or in a part of a module that cannot be written to.
func (s addressSpace) isConstant(a address) bool {
	region, found := backtrace.Find(s.process.Regions, a)
	return found && !region.Write && (region.Execute || s.modules.At(a) != nil)
}

func (s addressSpace) isPointer(value address) bool {
	value &^= s.process.PointerAuthMask
	_, mapped := backtrace.Find(s.process.Regions, value)
	return mapped || s.modules.At(value) != nil
}

// isImpersonal accepts a word that is a pointer or has small numbers.
func (s addressSpace) isImpersonal(word []byte) bool {
	isSmall := func(half uint32) bool { return half>>16 == 0 || half>>16 == 0xffff }
	value := valueOf(word)
	return isSmall(uint32(value)) && isSmall(uint32(value>>32)) || s.isPointer(value)
}

func valueOf(word []byte) address {
	var padded [8]byte
	copy(padded[:], word)
	return address(binary.LittleEndian.Uint64(padded[:]))
}

// framesOf returns the stack that a report's frames take, and some beyond a walk that stopped early, in stretches
// that no frame longer than longest interrupts.
func framesOf(made *report.Report, longest address) []backtrace.Range {
	var stacks []backtrace.Range
	add := func(start, end address) {
		if last := len(stacks) - 1; last >= 0 && stacks[last].End == start {
			stacks[last].End = end
		} else {
			stacks = append(stacks, backtrace.Range{Start: start, End: end})
		}
	}
	for _, thread := range made.Threads {
		var last address
		for i := range thread.Frames {
			sp := thread.Frames[i].SP
			if sp == nil {
				continue
			}
			if last != 0 && last < *sp && *sp-last <= longest {
				add(last, *sp)
			}
			last = *sp
		}
		if last != 0 && thread.End != report.Complete {
			add(last, last+maxFrameSize)
		}
	}
	return stacks
}

// zone says what bytes may hold.
type zone int

const (
	// constants are code and the contents of binaries. Their text is the program's, and only what a report would
	// mask in it is private.
	constants zone = iota
	// variables may have the process's text among the runtime's records.
	variables
	// stack has nothing that a walk needs but pointers and small numbers.
	stack
)

func allConstants(address) zone { return constants }

// zonesOf returns the zone of each address of memory. Only a dump has the regions by which to tell a pointer.
func zonesOf(s addressSpace, made *report.Report) func(address) zone {
	const longestFrame = 8 << 20
	stacks := map[address][]backtrace.Range{} // by the start of the region
	for _, r := range framesOf(made, longestFrame) {
		// A frame that leaves its region is the gap between two stacks.
		for _, end := range []address{r.Start, r.End - 1} {
			if region, found := backtrace.Find(s.process.Regions, end); found && !s.process.Capabilities().Text {
				stacks[region.Start] = append(stacks[region.Start], r)
			}
		}
	}
	return func(a address) zone {
		switch region, _ := backtrace.Find(s.process.Regions, a); {
		case region.End != 0 && slices.ContainsFunc(stacks[region.Start], func(r backtrace.Range) bool { return r.Contains(a) }):
			return stack
		case s.isConstant(a):
			return constants
		}
		return variables
	}
}

// zoneInFile is for the parts of a module's file that a dump has.
func zoneInFile(s addressSpace, m *backtrace.Module, at int64) zone {
	for _, mapping := range m.Mappings {
		if into := at - mapping.FileOffset; into >= 0 && into < int64(mapping.End-mapping.Start) {
			if region, _ := backtrace.Find(s.process.Regions, mapping.Start.Add(into)); region.Write {
				return variables
			}
		}
	}
	return constants
}
