package clr

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/process/memory"
)

// The places of a Workstation GC with a young region and an old one, in the fake process.
const (
	atCollector   = atVariables + 0xa00
	atGenerations = atVariables + 0xb00
	atGCVariables = atVariables + 0xe00
	atSegments    = atRecords + 0x2a00
	atLeafType    = atTypes + 0x540
	atNodeType    = atTypes + 0x640
	atFreeType    = atTypes + 0x740

	atYoung addr = 0x900000
	atOld   addr = 0x910000
)

func newFakeHeap(t testing.TB) *fake {
	const generationSize = 0x80
	f := newFake(t)
	f.host.Complete = true
	f.words(atDacTable+8*19, atVariables+0x9f8)
	f.words(atVariables+0x9f8, atCollector)
	f.words(atCollector, 2, generationSize, 5, 0, 0, 0, atGenerations)
	f.words(atCollector+8*gcEphemeralSegment, atGCVariables)
	f.words(atCollector+8*gcAllocated, atGCVariables+8, 0, atGCVariables+16)
	f.words(atGCVariables, atSegments, atYoung+0x118, 2, 5000)
	for generation := range addr(5) {
		f.words(atGenerations+generation*generationSize+56, atSegments+0x40*min(generation, 1))
	}
	f.words(atSegments, atYoung, 0, atYoung+pageSize, 0, atYoung) // its own end is stale
	f.words(atSegments+0x40, atOld+0x90, 0, atOld+pageSize, 0, atOld)

	f.addType(atLeafType, atObjectType, 0, 32, 2)
	f.addType(atNodeType, atObjectType, containsReferences, 24, 3)
	f.words(atNodeType-24, ^addr(15), 8, 1) // one reference, after the type
	f.u32s(atFreeType, hasComponents|1, 24)
	f.Write(atYoung, make([]byte, pageSize))
	f.Write(atOld, make([]byte, pageSize))
	// A thread's unused allowance lies between the young objects, and the second has a hash code.
	f.words(atYoung, atLeafType)
	f.words(atYoung+0xf8, 0x0c00123400000000, atNodeType, atOld)
	f.words(atOld, atLeafType|1) // as a collection marks it
	f.words(atOld+0x20, atFreeType, 0x18)
	f.words(atOld+0x50, atStringType, 5)
	f.words(atOld+0x70, atLeafType)
	return f
}

func noLocals() []backtrace.Local { return nil }

func TestCensus(t *testing.T) {
	c := newFakeHeap(t).attach().Census(t.Context(), func() []backtrace.Local { return []backtrace.Local{{Object: atYoung + 0x100, Method: "Main"}} })
	assert.EqualValues(t, []int64{5, 3*32 + 32 + 24, 0x30, 5000, 0}, []int64{c.Objects, c.Bytes, c.Free, c.Refused, c.Uncounted})
	require.Len(t, c.Types, 3)
	assert.EqualValues(t, 3, c.Types[0].Count)
	require.NotNil(t, c.Path)
	assert.Equal(t, RootPath{LocalRoot, "Main", []backtrace.PathStep{{Type: c.Types[2].Type, Display: c.Types[2].Display}, {Type: c.Types[0].Type, Display: c.Types[0].Display}}}, *c.Path)
}

func TestGarbageHasNoPath(t *testing.T) {
	assert.Nil(t, newFakeHeap(t).attach().Census(t.Context(), noLocals).Path)
}

func TestDamageEndsOnlyItsRegion(t *testing.T) {
	for name, words := range map[string][]addr{"no type": {0}, "text": {0x6161616161616160}, "wrong record": {atModule}, "too long": {atStringType, 1 << 20}} {
		f := newFakeHeap(t)
		f.words(atOld+0x50, words...)
		c := f.attach().Census(t.Context(), noLocals)
		assert.Equal(t, atOld+0x50, c.Damage, name)
		assert.EqualValues(t, []int64{3, 0x40}, []int64{c.Objects, c.Uncounted}, name)
	}
}

func TestHeapThatTheDumpLacks(t *testing.T) {
	f := newFakeHeap(t)
	c := f.without(atOld+0x70, atOld+pageSize).Census(t.Context(), noLocals)
	assert.EqualValues(t, []int64{4, 0x20, 0}, []int64{c.Objects, c.Uncounted, int64(c.Damage)})
	assert.Equal(t, Census{Heap: backtrace.Heap{Absent: true}}, f.without(atYoung, atOld+pageSize).Census(t.Context(), noLocals))
	assert.Equal(t, AsyncStacks{Absent: true}, f.without(atYoung, atOld+pageSize).AsyncStacks(t.Context()))
}

func TestUnknownCollectorIsNotRead(t *testing.T) {
	f := newFakeHeap(t)
	f.words(atCollector, 3)
	assert.Equal(t, Census{Heap: backtrace.Heap{Unreadable: errNoCollector.Error()}}, f.attach().Census(t.Context(), noLocals))
}

func TestRegionsInACircle(t *testing.T) {
	f := newFakeHeap(t)
	f.words(atSegments+0x40+48, atSegments+0x40)
	assert.EqualValues(t, 5, f.attach().Census(t.Context(), noLocals).Objects)
}

func TestReferencesOfAnArrayOfStructs(t *testing.T) {
	f := newFakeHeap(t)
	f.addType(atNodeType, atObjectType, hasComponents|arrayCategory|containsReferences|40, 24, 0)
	f.words(atNodeType-32, 8<<32|1, 8<<32|2, 16, ^addr(1))
	r := f.attach()
	s, err := r.shapeOf(atNodeType)
	require.NoError(t, err)
	assert.Equal(t, []int64{16, 24, 40}, r.referenceOffsets(s))
}

// linkedMethods makes a method for each list of callers, whose state is its index.
func linkedMethods(callers ...[]int32) *linker {
	l := newLinker()
	l.methods = make([]linked, len(callers))
	for i, list := range callers {
		l.methods[i].State, l.methods[i].callers = int32(i), list
		for _, j := range list {
			l.methods[j].hasCallee = true
		}
	}
	return l
}

func TestAsyncMethodsInACircle(t *testing.T) {
	found := linkedMethods([]int32{1}, []int32{0}).stacks(func(asyncMethod) Awaited { return AwaitsWork })
	assert.Equal(t, []AsyncStack{{Count: 1, Awaits: []Await{{State: 0}, {State: 1}}, Awaited: AwaitsWork, Cut: true}}, found.Stacks)
}

func TestAsyncStacksPastTheLimits(t *testing.T) {
	unknown := func(asyncMethod) Awaited { return AwaitsUnknown }
	deep := make([][]int32, 3*maxAsyncDepth)
	for i := range deep[1:] {
		deep[i] = []int32{int32(i + 1)}
	}
	found := linkedMethods(deep...).stacks(unknown)
	require.Len(t, found.Stacks, 1)
	assert.Len(t, found.Stacks[0].Awaits, maxAsyncDepth)
	assert.True(t, found.Stacks[0].Cut)

	// Each method is awaited twice by the next, so the chains double at every step.
	for i := range deep[1:] {
		deep[i] = []int32{int32(i + 1), int32(i + 1)}
	}
	assert.True(t, linkedMethods(deep...).stacks(unknown).Partial)
}

func FuzzHeap(f *testing.F) {
	sound := newFakeHeap(f)
	var places, words []addr
	for _, span := range []backtrace.Range{{Start: atCollector, End: atGCVariables + 0x40}, {Start: atLeafType - 0x40, End: atSegments + 0x80}, {Start: atYoung, End: atOld + 0x100}} {
		for a := span.Start; a < span.End; a += 8 {
			if word, _ := memory.Word(sound, backtrace.X64, a); word != 0 {
				places, words = append(places, a, a+8), append(words, word, a)
			}
		}
	}
	f.Add([]byte{0, 0, 0})
	f.Add([]byte{90, 200, 0x13})
	f.Fuzz(func(t *testing.T, edits []byte) {
		var m memory.Sparse
		for start, data := range sound.Runs() {
			m.Write(start, append([]byte(nil), data...))
		}
		for ; len(edits) >= 3; edits = edits[3:] {
			m.WriteWords(backtrace.X64, places[int(edits[0])%len(places)], words[int(edits[1])%len(words)]^addr(edits[2]&15)<<(edits[2]>>4*4))
		}
		r := Attach(backtrace.X64, &m, sound.host)
		c := r.Census(t.Context(), func() []backtrace.Local { return []backtrace.Local{{Object: atYoung + 0x100}} })
		assert.GreaterOrEqual(t, min(c.Bytes, c.Free, c.Uncounted), int64(0))
		r.AsyncStacks(t.Context())
	})
}
