package r2r

import (
	"fmt"
	"slices"

	"github.com/stackstitch/stackstitch/internal/dotnet/il"
	"github.com/stackstitch/stackstitch/internal/dotnet/pefile"
)

const maxParts = 1 << 14

// Part is one of a method's runtime functions.
type Part struct {
	Function
	// Offset is where the part starts in the method, as GC info, debug info and exception clauses count:
	// as if the cold code followed the hot.
	Offset uint32
	// Funclet is set where a handler or a filter begins. Any other part but the first continues the one before.
	Funclet bool
	Cold    bool
}

// Body is the native code of a method. It is shared, so nothing may change it.
type Body struct {
	Parts   []Part // by Offset; the first is the entry point, whose unwind record the GC info follows
	Clauses []il.Clause
}

// Main returns the runtime function at the method's entry point.
func (b Body) Main() Function { return b.Parts[0].Function }

// OffsetOf returns the offset in the method of an address.
func (b Body) OffsetOf(rva pefile.RVA) (uint32, bool) {
	for _, part := range b.Parts {
		if rva >= part.Begin && rva < part.End {
			return part.Offset + uint32(rva-part.Begin), true
		}
	}
	return 0, false
}

func startsFunclet(clauses []il.Clause, offset uint32) bool {
	return offset != 0 && slices.ContainsFunc(clauses, func(c il.Clause) bool {
		return c.HandlerStart == offset || c.FilterStart == offset
	})
}

// BodyOf gathers the code that f belongs to. In a sound image that takes a few small reads.
func (im *Image) BodyOf(f Function) (Body, error) {
	return im.bodies.Get(f.Index, func() (Body, error) {
		body, err := im.bodyAround(f)
		if err == nil {
			return body, nil
		}
		// A minidump may lack the exception table, and still show that f is an entry point.
		if _, missing := im.entryOf(f.Index); missing == nil {
			return Body{Parts: []Part{{Function: f}}}, nil
		}
		return Body{}, err
	})
}

func (im *Image) bodyAround(f Function) (Body, error) {
	main, err := im.mainOf(f)
	if err != nil {
		return Body{}, err
	}
	body, err := im.bodyFrom(main)
	if err == nil && !slices.ContainsFunc(body.Parts, func(p Part) bool { return p.Index == f.Index }) {
		err = fmt.Errorf("runtime function %d is cut off from the method that claims it", f.Index)
	}
	return body, err
}

func (im *Image) mainOf(f Function) (Function, error) {
	split := im.table(hotColdSection, 8)
	if row, cold := split.lastAtMost(coldColumn, f.Index); cold || split.Err() != nil {
		hot := split.word(row, hotColumn)
		if err := split.Err(); err != nil {
			return Function{}, fmt.Errorf("hot/cold map: %w", err)
		}
		return im.Function(hot)
	}
	for steps := 0; f.fragment && f.Index > 0 && steps < maxParts; steps++ {
		var err error
		if f, err = im.Function(f.Index - 1); err != nil {
			return Function{}, err
		}
	}
	start, at, err := im.protectedBefore(f.Begin)
	if err != nil || start == 0 || start == f.Begin {
		return f, err
	}
	clauses, err := im.readClauses(at)
	if err != nil || !startsFunclet(clauses, uint32(f.Begin-start)) {
		return f, err
	}
	parent, err := im.FunctionAt(start)
	if err != nil {
		return Function{}, err
	}
	// The funclets of a split method are all cold, so its offsets say nothing of what follows its hot part.
	if first, end, err := im.coldRange(parent.Index); err != nil || first < end {
		return f, err
	}
	return parent, nil
}

// The columns of the hot/cold map, which are both in ascending order. Cold code comes after all hot code.
const coldColumn, hotColumn = 0, 1

// coldRange returns the indexes of a method's cold runtime functions.
func (im *Image) coldRange(main uint32) (first, end uint32, err error) {
	split := im.table(hotColdSection, 8)
	if row, found := split.lastAtMost(hotColumn, main); found && split.word(row, hotColumn) == main {
		first, end = split.word(row, coldColumn), im.FunctionCount()
		if row+1 < split.rows {
			end = split.word(row+1, coldColumn)
		}
	}
	if err := split.Err(); err != nil {
		return 0, 0, fmt.Errorf("hot/cold map: %w", err)
	}
	return first, end, nil
}

func (im *Image) bodyFrom(main Function) (Body, error) {
	body := Body{Parts: []Part{{Function: main}}}
	start, at, err := im.protectedBefore(main.Begin)
	if err == nil && start == main.Begin {
		body.Clauses, err = im.readClauses(at)
	}
	if err != nil {
		return Body{}, err
	}
	firstCold, endCold, err := im.coldRange(main.Index)
	if err != nil {
		return Body{}, err
	}
	for i := main.Index + 1; i < im.FunctionCount(); i++ {
		// What cannot be read here is most likely the next method. If not, looking it up gives the error.
		f, err := im.Function(i)
		offset := uint32(f.Begin - main.Begin)
		funclet := firstCold >= endCold && startsFunclet(body.Clauses, offset)
		if err != nil || !funclet && (!f.fragment || f.Begin != body.Parts[len(body.Parts)-1].End) {
			break
		}
		if err := body.add(Part{Function: f, Offset: offset, Funclet: funclet}); err != nil {
			return Body{}, err
		}
	}
	hot := len(body.Parts)
	hotLength := uint32(body.Parts[hot-1].End - main.Begin)
	for i := firstCold; i < endCold; i++ {
		f, err := im.Function(i)
		if err != nil {
			return Body{}, err
		}
		offset := hotLength
		if i > firstCold {
			offset += uint32(f.Begin - body.Parts[hot].Begin)
		}
		if err := body.add(Part{Function: f, Offset: offset, Funclet: startsFunclet(body.Clauses, offset), Cold: true}); err != nil {
			return Body{}, err
		}
	}
	return body, nil
}

func (b *Body) add(part Part) error {
	if len(b.Parts) == maxParts {
		return fmt.Errorf("a method has more runtime functions than the limit of %d", maxParts)
	}
	b.Parts = append(b.Parts, part)
	return nil
}
