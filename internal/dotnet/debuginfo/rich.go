package debuginfo

import (
	"errors"
	"fmt"
	"io"
	"math"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/binary/cursor"
)

const maxInlinees = 1 << 16

// Rich is what the JIT records of inlining in a process that was started with DOTNET_RichDebugInfo=1.
type Rich struct {
	// Tree has the compiled method, and then each call that was inlined.
	Tree []Inlinee
	// Bounds ascend by native offset.
	Bounds []RichBound
}

// Inlinee is a node of the tree.
type Inlinee struct {
	MethodDesc backtrace.Address
	// Parent is an earlier node, or Orphan for the root and where the JIT lost the link.
	Parent int
	// Call should be in the parent's IL, but the JIT may have left it uninitialised.
	Call ILOffset
}

// Orphan is the Parent of a node that has none.
const Orphan = -1

// RichBound is the start of the code of a statement, in any method of the tree.
type RichBound struct {
	Native uint32
	Node   int
	IL     ILOffset
}

// RichFromJIT decodes the rich part of the debug info that a code header points at. It is nil if there is none.
func RichFromJIT(r io.ReaderAt, offset int64, major int, arch backtrace.Arch) (*Rich, error) {
	layout, err := layoutOf(major)
	if err != nil {
		return nil, err
	}
	in := &bitReader{Cursor: cursor.At(r, offset)}
	size := layout.skipToRich(in.Cursor, arch)
	if layout.encoding == blocked {
		rich := in.header(blocked).rich
		in.enter(rich)
		size = rich.size
	}
	if size == 0 {
		return nil, in.Err()
	}
	end := in.Offset() + size
	nodes, bounds := in.number(), in.number()
	if nodes == 0 || nodes > maxInlinees || bounds > maxBounds {
		return nil, fmt.Errorf("rich debug info has %d methods and %d bounds, where the limits are %d and %d", nodes, bounds, maxInlinees, maxBounds)
	}
	rich := &Rich{Tree: in.tree(int(nodes), arch.WordSize())}
	for b := (RichBound{IL: Prolog}); bounds > 0 && in.Err() == nil; bounds-- {
		previous := b.Native
		b = RichBound{b.Native + in.number(), b.Node + in.signed(), b.IL + ILOffset(in.signed())}
		in.number() // why the bound is there
		if b.Native < previous || b.Node < 0 || b.Node >= len(rich.Tree) {
			in.Fail(errors.New("a bound is out of range"))
		}
		rich.Bounds = append(rich.Bounds, b)
	}
	if in.Offset() != end {
		in.Fail(fmt.Errorf("it should end at %#x", end))
	}
	return cursor.Result(in.Cursor, "rich debug info", rich)
}

// signed reads a number whose lowest bit is its sign.
func (r *bitReader) signed() int {
	n := r.number()
	if n&1 != 0 {
		return -int(n >> 1)
	}
	return int(n >> 1)
}

// tree reads nodes that point at their first child and next sibling, and makes them point at their parents.
func (r *bitReader) tree(count, wordSize int) (tree []Inlinee) {
	type links struct{ child, sibling int }
	var all []links
	for call, l := Prolog, (links{}); len(tree) < count && r.Err() == nil; {
		method := backtrace.Address(r.bits(32))
		if wordSize == 8 {
			method |= backtrace.Address(r.bits(32)) << 32
		}
		call += ILOffset(r.signed())
		l = links{l.child + r.signed(), l.sibling + r.signed()}
		tree, all = append(tree, Inlinee{method, Orphan, call}), append(all, l)
	}
	for parent := range tree {
		for child := all[parent].child; child != 0; child = all[child].sibling {
			if child <= parent || child >= len(tree) || tree[child].Parent != Orphan {
				r.Fail(errors.New("its methods form no tree"))
				return nil
			}
			tree[child].Parent = parent
		}
	}
	return tree
}

// At returns the bound that covers a native offset.
func (r *Rich) At(native uint32) (bound RichBound, found bool) {
	for _, b := range r.Bounds {
		if b.Native <= native {
			bound, found = b, b.IL >= 0
		}
	}
	return bound, found
}

// StatementEnd is like Map.StatementEnd, in the method of a bound.
func (r *Rich) StatementEnd(start RichBound) uint32 {
	end := uint32(math.MaxUint32)
	for _, b := range r.Bounds {
		if b.Node == start.Node && b.IL > start.IL {
			end = min(end, uint32(b.IL))
		}
	}
	return end
}
