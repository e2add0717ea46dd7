package clr

import (
	"strings"

	"github.com/stackstitch/stackstitch/backtrace"
)

// RootPath is a chain of references that keeps an object alive.
type RootPath struct {
	Kind RootKind `json:"kind"`
	// Root is the static field, or the method that has the local. It may be empty.
	Root  string               `json:"root,omitempty"`
	Steps []backtrace.PathStep `json:"steps"`
}

const (
	// maxReached and maxFollowed bound the objects and the references of the search from each kind of root.
	maxReached  = 1 << 18
	maxFollowed = 1 << 21
	// sampledElements is how many elements of a long array stand for all, in a heap too large to search whole.
	sampledElements = 4096
	maxPathSteps    = 12
)

// reached is an object that the search has come to.
type reached struct {
	address backtrace.Address
	kind    *searchedType
	// parent is the index of the object that refers to this one, at offset. For a root it is -1, and offset is its index.
	parent, offset int32
	length         uint32
	// weight is how many objects this one stands for.
	weight float32
}

type searchedType struct {
	shape
	references []int64
}

// pathSearch goes breadth first from the roots, so each object is reached by a shortest path.
type pathSearch struct {
	*gcHeap
	target *tally
	// whole is set when the heap is small enough to follow every element of an array.
	whole   bool
	roots   []heapRoot
	objects []reached
	seen    map[backtrace.Address]struct{}
	types   map[backtrace.Address]*searchedType
	// room and budget are the objects and references that are left. found and bytes are of the target's objects.
	room, budget, found int
	bytes               float64
}

// findPath returns a path from the root that leads to most of a type's objects, or nil if none leads to many.
func (h *gcHeap) findPath(target *tally, objects int64, locals func() []backtrace.Local) *RootPath {
	s := &pathSearch{
		gcHeap: h, target: target, whole: objects <= maxReached,
		seen: map[backtrace.Address]struct{}{}, types: map[backtrace.Address]*searchedType{},
	}
	localRoots := func() (roots []heapRoot) {
		for _, local := range locals() {
			roots = append(roots, heapRoot{kind: LocalRoot, object: local.Object, method: local.Method})
		}
		return roots
	}
	// A long list is never followed to its end, so many objects are evidence too.
	explains := func(share float64) bool {
		return s.bytes >= share*float64(target.bytes) || s.room == 0 && s.found >= maxReached/8
	}
	// A static field tells most, so it is named even where a local is nearer.
	for _, roots := range []func() []heapRoot{h.staticRoots, localRoots, h.handleRoots} {
		if s.search(roots()); explains(0.5) {
			break
		}
	}
	if !explains(0.1) {
		return nil
	}
	return s.describe(s.heaviestPath())
}

func (s *pathSearch) search(roots []heapRoot) {
	s.room, s.budget = maxReached, maxFollowed
	next := len(s.objects)
	for _, root := range roots {
		s.reach(reached{address: root.object, parent: -1, offset: int32(len(s.roots)), weight: 1})
		s.roots = append(s.roots, root)
	}
	for ; next < len(s.objects) && s.room > 0 && s.budget > 0; next++ {
		// Each node of a large tree costs a read of the file, and more of them would tell nothing new.
		if s.follow(next); !s.whole && s.found >= maxReached/4 {
			s.room = 0
		}
	}
}

func (s *pathSearch) reach(o reached) {
	if _, isSeen := s.seen[o.address]; isSeen || s.room == 0 || !s.contains(o.address) {
		return
	}
	in := s.reader()
	table := in.word(o.address, 0) &^ backtrace.Address(s.word-1)
	if o.kind = s.types[table]; o.kind == nil {
		found, err := s.shapeOf(table)
		if err != nil || found.table == nil {
			return
		}
		o.kind = &searchedType{found, s.referenceOffsets(found)}
		s.types[table] = o.kind
	}
	if o.kind.component != 0 {
		o.length = in.u32(o.address, s.word)
	}
	if table == s.target.address {
		s.found, s.bytes = s.found+1, s.bytes+s.bytesOf(&o)
	} else if len(o.kind.references) == 0 {
		return
	}
	s.objects, s.seen[o.address], s.room = append(s.objects, o), struct{}{}, s.room-1
}

// bytesOf returns how much of the target type an object stands for.
func (s *pathSearch) bytesOf(o *reached) float64 {
	if o.kind.table.address != s.target.address {
		return 0
	}
	return float64(o.weight) * float64(o.kind.size(o.length))
}

func (s *pathSearch) follow(index int) {
	const leastSample = 16
	o := s.objects[index]
	elements := int64(1)
	if o.kind.component != 0 {
		elements = int64(o.length)
	}
	sample := elements
	if !s.whole || elements > maxFollowed/4 {
		sample = min(elements, max(leastSample, int64(sampledElements/o.weight)))
	}
	for i := int64(0); i < sample && len(o.kind.references) > 0; i++ {
		element := o.address.Add(i * elements / sample * o.kind.component)
		for _, offset := range o.kind.references {
			if s.budget--; s.budget <= 0 || s.room == 0 {
				return
			}
			s.reach(reached{address: s.peek(element, offset), parent: int32(index), offset: int32(offset), weight: o.weight * float32(elements) / float32(sample)})
		}
	}
}

// heaviestPath goes from the roots, each time to the object under which most of the target lies, until it meets one.
func (s *pathSearch) heaviestPath() (path []reached) {
	// These are indexed from 1, and 0 stands for the parent of the roots.
	under, heaviest := make([]float64, len(s.objects)+1), make([]int, len(s.objects)+1)
	for i := len(s.objects); i > 0; i-- {
		parent := s.objects[i-1].parent + 1
		under[i] += s.bytesOf(&s.objects[i-1])
		if under[parent] += under[i]; heaviest[parent] == 0 || under[i] >= under[heaviest[parent]] {
			heaviest[parent] = i
		}
	}
	for i := heaviest[0]; i != 0; i = heaviest[i] {
		if path = append(path, s.objects[i-1]); s.bytesOf(&s.objects[i-1]) > 0 {
			break
		}
	}
	return path
}

func (s *pathSearch) describe(path []reached) *RootPath {
	if len(path) == 0 {
		return nil
	}
	root := s.roots[path[0].offset]
	described := &RootPath{Kind: root.kind, Root: s.rootName(root)}
	for i, o := range path {
		// The nodes of a list or a tree are shown once, and a long path loses its middle.
		if n := len(described.Steps); n > 0 && (o.kind == path[i-1].kind && i+1 < len(path) && path[i+1].kind == o.kind ||
			n >= maxPathSteps/2 && len(path)-i > maxPathSteps/2) {
			described.Steps[n-1].Skipped++
			continue
		}
		var step backtrace.PathStep
		step.Type, step.Display = s.typeName(o.kind.table)
		if i+1 < len(path) && o.kind.component == 0 {
			step.Field = s.fieldAt(o.address, int64(path[i+1].offset))
		}
		described.Steps = append(described.Steps, step)
	}
	return described
}

// fieldAt names the field of an object that holds an offset, which may lie inside a struct.
func (r *Runtime) fieldAt(object backtrace.Address, offset int64) (field string) {
	var nearest int64
	for class, o := range r.classesOf(object) {
		if class == "" {
			return "" // its fields would be taken for another's
		}
		for name, at := range r.readFields(o.class) {
			if at <= offset && (at > nearest || at == nearest && name < field) {
				field, nearest = name, at
			}
		}
	}
	return writtenName(field)
}

// writtenName returns the property or the variable for which the compiler made a field: "<Name>k__BackingField".
func writtenName(field string) string {
	if name, _, isMade := strings.Cut(field, ">"); isMade && len(name) > 1 && strings.LastIndexByte(name, '<') == 0 {
		return name[1:]
	}
	return field
}
