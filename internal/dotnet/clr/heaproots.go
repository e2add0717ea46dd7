package clr

import (
	"slices"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/dotnet/metadata"
)

// RootKind is what keeps an object alive from outside the heap.
type RootKind uint8

// The kinds of root. Packs store their numbers.
const (
	StaticRoot RootKind = iota + 1
	LocalRoot
	// HandleRoot is a GC handle, as the runtime also uses for the static fields of threads and of generic classes.
	HandleRoot
)

// heapRoot is a reference from outside the heap.
type heapRoot struct {
	kind   RootKind
	object backtrace.Address
	// method is set for a local. owner and row are a static field's.
	method string
	owner  *methodTable
	row    uint32
}

const (
	// maxRoots bounds the roots of each kind, and maxLoadedTypes the rows of the type maps that are searched for them.
	maxRoots       = 1 << 18
	maxLoadedTypes = 1 << 21
	maxFieldDescs  = 1 << 16
	// fieldRowBits are those of a FieldDesc's row that every version keeps.
	fieldRowBits = 1<<17 - 1
)

// staticRoots lists the static fields of the classes that are not generic.
func (h *gcHeap) staticRoots() (roots []heapRoot) {
	budget := uint32(maxLoadedTypes)
	for entry, m := range h.loadedModules {
		types, found := h.typeMap(m.Address)
		if !found {
			continue
		}
		shared := h.moduleStatics(entry, m)
		rows := min(types.count, budget)
		budget -= rows
		for row := range int64(rows) {
			if t, err := h.methodTable(h.peek(types.table, row*h.word) &^ 1); err == nil && len(roots) < maxRoots {
				roots = h.appendStatics(roots, t, h.staticsOf(t, shared))
			}
		}
	}
	return roots
}

// moduleStatics returns where a module keeps the references in the static fields of all its classes, before .NET 9.
// The Module points at a DomainLocalModule, which starts with the DomainAssembly.
func (h *gcHeap) moduleStatics(entry backtrace.Address, m *Module) backtrace.Address {
	const moduleWords, staticsWord = 256, 4
	for i := int64(0); i < moduleWords && h.major < firstTypeStatics; i++ {
		if local := h.peek(m.Address, i*h.word); h.peek(local, 0) == entry && h.contains(h.peek(local, staticsWord*h.word)) {
			return h.peek(local, staticsWord*h.word)
		}
	}
	return 0
}

// staticsOf returns the address from which the offsets of a class's static references count, or 0.
func (h *gcHeap) staticsOf(t *methodTable, shared backtrace.Address) backtrace.Address {
	const allocatedApart, uninitialised = 0x6, 1
	if h.major < firstTypeStatics {
		if t.flags&(allocatedApart|hasComponents) == 0 {
			return shared
		}
		return 0
	}
	// A DynamicStaticsInfo lies before the auxiliary data, and ends with the table's address.
	auxiliary := h.peek(t.address, h.layout["MethodTable.AuxiliaryData"])
	if h.peek(auxiliary, -h.word) != t.address {
		return 0
	}
	return h.peek(auxiliary, -3*h.word) &^ uninitialised
}

func (h *gcHeap) appendStatics(roots []heapRoot, t *methodTable, statics backtrace.Address) []heapRoot {
	const static, perThread, inImage, offsetBits, structType, classType = 1 << 24, 1 << 25, 1 << 26, 27, 0x11, 0x12
	if statics == 0 || t.class == 0 {
		return roots
	}
	record := h.peek(t.class, h.layout["EEClass.FieldDescList"])
	for n := 0; n < maxFieldDescs && len(roots) < maxRoots && h.peek(record, 0) == t.address; n++ {
		in := h.reader()
		first, second := in.u32(record, h.word), in.u32(record, h.word+4)
		if kind := second >> offsetBits; first&(static|perThread|inImage) == static && (kind == classType || kind == structType) { // a struct is boxed
			if object := h.peek(statics, int64(second&(1<<offsetBits-1))); h.contains(object) {
				roots = append(roots, heapRoot{kind: StaticRoot, object: object, owner: t, row: first & fieldRowBits})
			}
		}
		record = record.Add(h.word + 8)
	}
	return roots
}

// rootName returns a static field with its class, or a local's method, or "".
func (r *Runtime) rootName(root heapRoot) string {
	if root.kind != StaticRoot {
		return root.method
	}
	assembly, err := r.Assembly(root.owner.module)
	if err != nil {
		return ""
	}
	fields, _ := assembly.Fields(metadata.TypeDef.Token(root.owner.row))
	i := slices.IndexFunc(fields, func(f metadata.FieldInfo) bool { return f.Static && f.Token.Row()&fieldRowBits == root.row })
	if i < 0 {
		return ""
	}
	_, owner := r.typeName(root.owner)
	return owner + "." + writtenName(fields[i].Name)
}

// A segment of a handle table is a header and blocks of handles, each block of one type.
const (
	handleSegmentSize = 64 << 10
	handleHeaderSize  = 4 << 10
	handlesInBlock    = 64
	maxHandleSegments = 1 << 12
)

// handleRoots lists the strong and the pinned handles. The first bucket has a table for each heap.
func (h *gcHeap) handleRoots() (roots []heapRoot) {
	tables := h.peek(h.peek(h.peek(h.variable(gcHandleTables), 0), 0), 0)
	seen := map[backtrace.Address]bool{0: true}
	for i := range int64(max(h.server, 1)) {
		table := h.peek(tables, i*h.word)
		segment, link := h.firstHandleSegment(table)
		for !seen[segment] && len(seen) <= maxHandleSegments && len(roots) < maxRoots && h.peek(segment, link+h.word) == table {
			seen[segment] = true
			roots, segment = h.appendHandles(roots, segment), h.peek(segment, link)
		}
	}
	return roots
}

func (h *gcHeap) handleBlocks() int64 {
	return (handleSegmentSize - handleHeaderSize) / (handlesInBlock * h.word)
}

// firstHandleSegment returns the head of a table's list, and the offset of a segment's link. Both depend on how many
// types of handle there are. The table's address follows the link.
func (h *gcHeap) firstHandleSegment(table backtrace.Address) (segment backtrace.Address, link int64) {
	const bytesOfBlock, bytesOfType = 16, 6
	for types := int64(12); types <= 16; types++ {
		segment, link = h.peek(table, (4*types+h.word-1)&^(h.word-1)), bytesOfBlock*h.handleBlocks()+bytesOfType*types
		if segment != 0 && segment%handleSegmentSize == 0 && h.peek(segment, link+h.word) == table {
			return segment, link
		}
	}
	return 0, 0
}

func (h *gcHeap) appendHandles(roots []heapRoot, segment backtrace.Address) []heapRoot {
	const bytesBeforeType, strong, pinned = 13, 2, 3
	types, block := make([]byte, h.handleBlocks()), make([]byte, handlesInBlock*h.word)
	for i, kind := range types[:h.memory.Read(segment.Add(bytesBeforeType*h.handleBlocks()), types)] {
		if kind != strong && kind != pinned || h.memory.Read(segment.Add(int64(handleHeaderSize+i*len(block))), block) < len(block) {
			continue
		}
		for handle := range slices.Chunk(block, int(h.word)) { // a free one is null
			if object := h.wordIn(handle); h.contains(object) {
				roots = append(roots, heapRoot{kind: HandleRoot, object: object})
			}
		}
	}
	return roots
}
