package clr

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/binary/elffile"
	"github.com/stackstitch/stackstitch/internal/dotnet/names"
	"github.com/stackstitch/stackstitch/internal/process/memory"
)

// Census is the heap as packs store it, with the path to the first type apart.
type Census struct {
	backtrace.Heap
	Path *RootPath `json:"path,omitempty"`
}

const maxCountedTypes = 100

// Census walks the heap. locals gives the references that threads hold, and is called only if static fields do not
// explain the largest type. If ctx ends, the result is not to be used.
func (r *Runtime) Census(ctx context.Context, locals func() []backtrace.Local) Census {
	return memory.Answer(r.memory, memory.Question{Kind: "heap"}, func(m backtrace.Memory) Census {
		h, err := r.over(m).openHeap()
		if err != nil {
			if r.lacksHeap(err) {
				return Census{Heap: backtrace.Heap{Absent: true}}
			}
			return Census{Heap: backtrace.Heap{Unreadable: err.Error()}}
		}
		return h.census(ctx, locals)
	})
}

// lacksHeap reports whether the heap could not be opened because the dump leaves it out.
func (r *Runtime) lacksHeap(err error) bool {
	if !errors.Is(err, errNoCollector) {
		return !r.provesDamage(err)
	}
	// A pack has only those of the runtime's variables that were read.
	page := make([]byte, elffile.SmallestPage)
	return !r.host.Complete || r.memory.Read(r.table.codeRoot&^(elffile.SmallestPage-1), page) < len(page)
}

func (h *gcHeap) census(ctx context.Context, locals func() []backtrace.Local) Census {
	s := h.walk(ctx, nil)
	c := Census{Heap: backtrace.Heap{
		Failed: h.failed, Refused: h.refused, ServerHeaps: h.server,
		Uncounted: s.absent + s.skipped, Damage: s.damage, Unlisted: h.broken != nil, Collecting: h.collecting(),
	}}
	types := slices.DeleteFunc(slices.Collect(maps.Values(s.tallies)), func(t *tally) bool {
		if t.table == nil {
			c.Free += t.bytes
		} else {
			c.Objects, c.Bytes = c.Objects+t.count, c.Bytes+t.bytes
		}
		return t.table == nil || t.count == 0
	})
	if s.absent > c.Bytes+c.Free+s.skipped {
		return Census{Heap: backtrace.Heap{Absent: true}}
	}
	if limit := h.hardLimit(); limit >= c.Bytes {
		c.Limit = limit
	}
	slices.SortFunc(types, func(a, b *tally) int { return cmp.Or(cmp.Compare(b.bytes, a.bytes), cmp.Compare(a.address, b.address)) })
	for _, t := range types[:min(len(types), maxCountedTypes)] {
		name, display := h.typeName(t.table)
		c.Types = append(c.Types, backtrace.HeapType{Type: name, Display: display, Count: t.count, Bytes: t.bytes})
	}
	if c.OtherTypes = len(types) - len(c.Types); len(types) > 0 && !c.Collecting && ctx.Err() == nil {
		c.Path = h.findPath(types[0], c.Objects, locals)
	}
	return c
}

// typeName spells a type as its ToString does, and as C# does. The second falls back on its token and assembly.
func (r *Runtime) typeName(t *methodTable) (toString, display string) {
	name, err := r.Type(t.address)
	if t.module == 0 {
		name, err = r.Type(t.parent)
	}
	if err == nil {
		return runtimeName(name), name.Display()
	}
	words := "a type at " + t.address.String()
	if t.isArray() {
		words = "an array type at " + t.address.String()
	} else if m, err := r.Module(t.module); err == nil && m.Name != "" {
		words = fmt.Sprintf("type 0x02%06x of %s.dll", t.row, m.Name)
	}
	return "", words
}

// runtimeName keeps the arguments of an array's element, by which arrays of a collection's entries differ.
func runtimeName(t names.Type) string {
	if t.Kind == names.Array && t.Rank == 0 {
		return runtimeName(*t.Element) + "[]"
	}
	return t.RuntimeName()
}
