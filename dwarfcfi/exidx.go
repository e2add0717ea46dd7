package dwarfcfi

import (
	"debug/elf"
	"fmt"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/dwarfcfi/internal/ehabi"
	"github.com/stackstitch/stackstitch/internal/binary/elffile"
	"github.com/stackstitch/stackstitch/internal/process/memory"
)

// exidx is the index of .ARM.exidx.
type exidx struct {
	image   *elffile.File
	table   ehabi.Table
	entries int64
}

func openExidx(image *elffile.File) (index, error) {
	segment, ok := image.Segment(elf.PT_ARM_EXIDX)
	if !ok || image.Arch != backtrace.ARM {
		return nil, nil
	}
	entries := segment.FileSize / ehabi.EntrySize
	if err := checkCount(".ARM.exidx", uint64(entries)); err != nil {
		return nil, err
	}
	return &exidx{image, ehabi.Table{Image: image.Loaded(), At: segment.Start}, entries}, nil
}

func (x *exidx) count() int64                            { return x.entries }
func (x *exidx) start(i int64) (backtrace.Offset, error) { return x.table.Start(i) }

func (x *exidx) entry(i int64) (*Entry, error) {
	stored, err := x.table.Entry(i)
	if err != nil {
		return nil, err
	}
	// An entry lasts until the next one, or until its segment ends.
	end := stored.Start
	if segment, ok := x.image.SegmentAt(stored.Start); ok {
		end = segment.Start + backtrace.Offset(segment.FileSize)
	}
	if i+1 < x.entries {
		next, err := x.table.Start(i + 1)
		if err != nil {
			return nil, err
		}
		if next < stored.Start {
			return nil, fmt.Errorf(".ARM.exidx: entry %d is out of order", i+1)
		}
		end = min(end, next)
	}
	end = max(end, stored.Start)
	return &Entry{
		Start: stored.Start, End: end, LSDA: stored.Data, EHABI: true, CantUnwind: stored.CantUnwind,
		SignalFrame: stored.RestoresAll(), arch: backtrace.ARM, unwinder: opcodes{stored, end},
	}, nil
}

// opcodes unwinds by an EHABI entry.
type opcodes struct {
	ehabi.Entry
	end backtrace.Offset
}

func (o opcodes) step(_ backtrace.Offset, callee frame) (backtrace.Registers, error) {
	if o.CantUnwind {
		return backtrace.Registers{}, errCantUnwind
	}
	const sp, lr, pc = 13, 14, 15
	// A register that is lost matters only if the stack pointer or the return address comes to depend on it.
	caller := callee
	var lost [pc + 1]error
	get := func(r backtrace.Register) (backtrace.Address, error) {
		if lost[r] != nil {
			return 0, lost[r]
		}
		return caller.get(column(r))
	}
	set := func(r backtrace.Register, value backtrace.Address, err error) {
		caller.registers.Set(r, memory.Wrap(backtrace.ARM, value))
		if lost[r] = err; err != nil {
			caller.registers.Forget(r)
		}
	}

	returnRegister := backtrace.Register(lr)
	for _, in := range o.Instructions {
		vsp, err := get(in.Base)
		set(sp, vsp.Add(in.Advance), err)
		for r := range in.Popped() {
			if err != nil {
				return caller.registers, err
			}
			value, err := callee.load(vsp, 4)
			set(r, value, err)
			vsp += 4
			if r == pc {
				returnRegister = pc
			}
		}
	}
	if _, err := get(sp); err != nil {
		return caller.registers, err
	}
	returnAddress, err := get(returnRegister)
	caller.registers.Set(pc, returnAddress)
	return caller.registers, err
}

func (o opcodes) rows() ([]Row, error) {
	if o.CantUnwind {
		return nil, errCantUnwind
	}
	row := Row{Start: o.Start, End: o.end, CFA: "loaded from the stack"}
	if row.CFARegister, row.CFAOffset = o.Frame(); row.CFARegister != backtrace.NoRegister {
		row.CFA = rule{kind: inRegister, source: column(row.CFARegister), offset: row.CFAOffset}.text(backtrace.ARM)
	}
	for _, in := range o.Instructions {
		row.Rules = append(row.Rules, in.String())
	}
	return []Row{row}, nil
}
