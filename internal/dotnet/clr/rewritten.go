package clr

import (
	"sort"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/dotnet/debuginfo"
	"github.com/stackstitch/stackstitch/internal/dotnet/metadata"
	"github.com/stackstitch/stackstitch/internal/process/memory"
)

// A profiler, or an editor that reloads code, can give the JIT other IL than the assembly has. It replaces a
// method's body before that is compiled, or has the method compiled again as a new version. With either it may
// give a map from the new offsets to the old.

const (
	// maxVersions bounds the versions of one method, maxProbes a search of a hash table, and maxMapEntries a profiler's map.
	maxVersions   = 256
	maxProbes     = 256
	maxMapEntries = 1 << 16
)

// Bounds returns the map from compiled code to the IL in its assembly. It is empty if there is none, as for IL
// that was rewritten without a map.
func (r *Runtime) Bounds(jit *JIT) (bounds debuginfo.Map, rewritten bool, err error) {
	if jit.DebugInfo == 0 {
		return nil, false, nil
	}
	bounds, rewritten, err = debuginfo.FromJIT(memory.ReaderAt(r.memory, jit.DebugInfo), 0, r.major, r.arch)
	m, methodErr := r.methodDesc(jit.MethodDesc)
	if rewritten || err != nil || methodErr != nil || m.Token == 0 {
		return bounds, rewritten, err
	}
	var offsets backtrace.Address
	if id := r.versionOf(jit); id != 0 {
		offsets = r.mapOfVersion(m, id)
	} else if offsets, rewritten = r.replacedBody(m); !rewritten {
		return bounds, false, nil
	}
	return r.translate(bounds, offsets), true, nil
}

// translate applies a profiler's map: a count and an array of old offset, new offset and a flag. Code that comes
// before its first entry is the profiler's own.
func (r *Runtime) translate(bounds debuginfo.Map, offsets backtrace.Address) debuginfo.Map {
	const entrySize = 12
	type entry struct{ old, rewritten debuginfo.ILOffset }
	in := r.reader()
	count, array := in.u32(offsets, 0), in.word(offsets, r.word)
	var entries []entry
	for i := range int64(min(count, maxMapEntries)) {
		entries = append(entries, entry{debuginfo.ILOffset(in.u32(array, i*entrySize)), debuginfo.ILOffset(in.u32(array, i*entrySize+4))})
	}
	if in.err != nil || count == 0 || count > maxMapEntries {
		return nil
	}
	for i, b := range bounds {
		if after := sort.Search(len(entries), func(i int) bool { return entries[i].rewritten > b.IL }); b.IL >= 0 && after == 0 {
			bounds[i].IL = debuginfo.Unmapped
		} else if b.IL >= 0 {
			bounds[i].IL = max(entries[after-1].old, debuginfo.Unmapped)
		}
	}
	return bounds
}

// replacedBody reports whether a method's body was replaced, and returns where its map would be.
func (r *Runtime) replacedBody(m *Method) (offsets backtrace.Address, replaced bool) {
	const reach = 2
	entryIn := func(field, words int64) backtrace.Address {
		return r.probe(r.peek(m.table.module, field), uint32(m.Token), words, func(entry backtrace.Address) bool {
			return metadata.Token(r.reader().u32(entry, 0)) == m.Token
		})
	}
	field, replaced := r.nearest(r.layout["Module.DynamicILBlobTable"], reach, func(offset int64) bool { return entryIn(offset, 2) != 0 })
	if !replaced {
		return 0, false
	}
	if entry := entryIn(field+r.layout["Module.ILOffsetMappingTable"], 3); entry != 0 {
		offsets = entry.Add(r.word)
	}
	return offsets, true
}

// versionOf returns the id of the IL that code was compiled from, which is 0 for the method's first.
func (r *Runtime) versionOf(jit *JIT) backtrace.Address {
	isOwn := func(state backtrace.Address) bool { return r.peek(state, 0) == jit.MethodDesc }
	var state backtrace.Address
	if r.major >= firstCodeData {
		state = r.peek(r.peek(jit.MethodDesc, 8), 0)
	} else {
		state = r.domainEntry(r.layout["AppDomain.MethodDescVersioningStates"], uint32(jit.MethodDesc), isOwn)
	}
	if !isOwn(state) {
		return 0
	}
	// A node has its code, its MethodDesc, the id and the next node.
	node := r.peek(state, r.layout["MethodDescVersioningState.NativeCodeVersionNode"])
	for n := 0; node != 0 && n < maxVersions; n, node = n+1, r.peek(node, 3*r.word) {
		if r.peek(node, 0)&^thumbBit == jit.Start {
			return r.peek(node, 2*r.word)
		}
	}
	return 0
}

// mapOfVersion returns where the map of a version of a method's IL is, or 0.
func (r *Runtime) mapOfVersion(m *Method, id backtrace.Address) backtrace.Address {
	// The state has the active version in three words, the first node, the Module and the token. A node has the
	// Module, the token, its id, the next node, a state, the IL, flags and the map.
	isOwn := func(record backtrace.Address) bool {
		return r.peek(record, 0) == m.table.module && metadata.Token(r.reader().u32(record, r.word)) == m.Token
	}
	var state backtrace.Address
	if r.major >= firstCodeData {
		state = r.mapEntry(m.table.module.Add(r.layout["Module.MethodDefToILCodeVersioningStateMap"]), m.Token.Row())
	} else {
		state = r.domainEntry(r.layout["AppDomain.MethodDescVersioningStates"]-r.word-16, uint32(m.table.module)^uint32(m.Token),
			func(state backtrace.Address) bool { return isOwn(state.Add(4 * r.word)) })
	}
	node := r.peek(state, 3*r.word)
	for n := 0; isOwn(node) && n < maxVersions; n, node = n+1, r.peek(node, 3*r.word) {
		if r.peek(node, 2*r.word) == id {
			return node.Add(7 * r.word)
		}
	}
	return 0
}

// domainEntry looks in one of the AppDomain's hash tables of pointers.
func (r *Runtime) domainEntry(offset int64, hash uint32, isOwn func(backtrace.Address) bool) (record backtrace.Address) {
	const reach = 12 // a lock lies between the tables and the field that placed them
	d := r.domain()
	r.nearest(offset+d.shift, reach, func(offset int64) bool {
		entry := r.probe(d.address.Add(offset), hash, 1, func(entry backtrace.Address) bool { return isOwn(r.peek(entry, 0)) })
		record = r.peek(entry, 0)
		return entry != 0
	})
	return record
}

// probe returns the entry that matches in an SHash, the runtime's table with double hashing, or 0.
func (r *Runtime) probe(table backtrace.Address, hash uint32, entryWords int64, matches func(entry backtrace.Address) bool) backtrace.Address {
	if !r.isPointer(table) {
		return 0
	}
	in := r.reader()
	entries, size, count, occupied := in.word(table, 0), in.u32(table, r.word), in.u32(table, r.word+4), in.u32(table, r.word+8)
	if in.err != nil || !r.isPointer(entries) || count == 0 || count > occupied || occupied >= size {
		return 0
	}
	index, step := int64(hash%size), int64(hash%(size-1)+1)
	for range maxProbes {
		entry := entries.Add(index * entryWords * r.word)
		if in.u32(entry, 0) == 0 {
			break
		}
		if matches(entry) {
			return entry
		}
		index = (index + step) % int64(size)
	}
	return 0
}

// mapEntry reads a row of a module's look-up map, which is a chain of arrays.
func (r *Runtime) mapEntry(block backtrace.Address, row uint32) backtrace.Address {
	for n := 0; block != 0 && n < maxVersions; n, block = n+1, r.peek(block, 0) {
		part := r.lookupMapAt(block)
		if row < part.count {
			return r.peek(part.table, int64(row)*r.word)
		}
		row -= part.count
	}
	return 0
}
