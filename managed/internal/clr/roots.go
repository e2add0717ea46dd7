package clr

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"strconv"
	"strings"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/machine/memory"
)

var errNoRoots = errors.New("the runtime's table of variables, g_dacTable, is not in the dump or is damaged")

// dacTable is g_dacTable, which the runtime fills at start-up with the addresses of its variables and vtables.
type dacTable struct {
	address backtrace.Address
	// codeRoot and threadStore are the addresses of variables. threadStore is 0 until a descriptor names it.
	codeRoot, threadStore backtrace.Address
}

func (r *Runtime) slot(table backtrace.Address, index int64) backtrace.Address {
	n, _ := memory.Uint(r.memory, table.Add(index*r.layout.dacSlotSize), int(r.layout.dacSlotSize))
	return r.slotAddress(n)
}

func (r *Runtime) slotAddress(n uint64) backtrace.Address {
	if r.layout.dacSlotsRelative && n != 0 {
		return r.image.base + backtrace.Address(n)
	}
	return backtrace.Address(n)
}

func (r *Runtime) findDacTable() dacTable {
	const name = "g_dacTable"
	address, found := r.image.export(name)
	if !found && r.host.Symbol != nil && r.image.file != nil {
		address, found = r.host.Symbol(name)
	}
	if !found {
		address, found = r.scanForDacTable()
	}
	if !found || !r.image.isVariable(r.slot(address, 0)) {
		return dacTable{}
	}
	return dacTable{address: address, codeRoot: r.slot(address, 0)}
}

// scanForDacTable looks in the zero-filled data for a run of distinct variables that begins as the table does.
func (r *Runtime) scanForDacTable() (backtrace.Address, bool) {
	const runLength = 6
	size := backtrace.Address(r.layout.dacSlotSize)
	page := make([]byte, pageSize+8)
	for _, segment := range r.image.data {
		run := 0
		for start := segment.initialised &^ (pageSize - 1); start < segment.End && start+pageSize > start; start += pageSize {
			n := backtrace.Address(r.memory.Read(start, page[:pageSize]))
			for at := backtrace.Address(0); at+size <= n; at += size {
				value := binary.LittleEndian.Uint64(page[at:]) & (1<<(8*size) - 1)
				if value == 0 || !r.image.isVariable(r.slotAddress(value)) {
					run = 0
					continue
				}
				run++
				if table := start + at - (runLength-1)*size; run >= runLength && r.startsDacTable(table) {
					return table, true
				}
			}
			if n < pageSize {
				run = 0
			}
		}
	}
	return 0, false
}

// startsDacTable tests the variables that follow the code root in every version: the code manager, two
// counters, and the two JIT managers, whose second word points at the code manager.
func (r *Runtime) startsDacTable(table backtrace.Address) bool {
	manager := func(index int64) backtrace.Address {
		object := r.peek(r.slot(table, index), 0)
		if r.isPointer(object) && r.image.extent.Contains(r.peek(object, 0)) {
			return object
		}
		return 0
	}
	code, jit := manager(1), manager(4)
	return code != 0 && jit != 0 && r.peek(jit, r.word) == code
}

// descriptor is the JSON of DotNetRuntimeContractDescriptor.
type descriptor struct {
	Types   map[string]map[string]json.RawMessage
	Globals map[string]json.RawMessage
	// pointers is the array that indirect globals index.
	pointers backtrace.Address
}

const (
	descriptorMagic = 0x0043414443434e44 // "DNCCDAC"
	// maxDescriptorSize bounds the JSON, which is 10 KB in .NET 10.
	maxDescriptorSize = 1 << 20
	// maxFieldOffset bounds an offset that the descriptor gives.
	maxFieldOffset = 1 << 16
)

func (r *Runtime) readDescriptor() *descriptor {
	address, found := r.image.export("DotNetRuntimeContractDescriptor")
	if !found {
		return nil
	}
	in := reader{memory: &r.image}
	magic, size := in.uint(address, 8), in.u32(address, 12)
	if in.err != nil || magic != descriptorMagic || size > maxDescriptorSize {
		return nil
	}
	text := make([]byte, size)
	d := &descriptor{pointers: r.image.constantPointer(r.arch, address.Add(16+r.word+8))}
	if r.image.Read(r.image.constantPointer(r.arch, address+16), text) < len(text) || json.Unmarshal(text, d) != nil {
		return nil
	}
	return d
}

// number reads a value that is written bare, as text, or first in an array that goes on to give its type.
func number(value json.RawMessage) (int64, bool) {
	text, _, _ := strings.Cut(strings.TrimPrefix(string(value), "["), ",")
	n, err := strconv.ParseInt(strings.Trim(text, `"] `), 0, 64)
	return n, err == nil && n >= 0 && n < maxFieldOffset
}

// variable returns the address that a global of the form [[index], "pointer"] stands for, or 0.
func (r *Runtime) variable(d *descriptor, name string) backtrace.Address {
	value := d.Globals[name]
	if len(value) == 0 {
		return 0
	}
	if index, ok := number(value[1:]); ok {
		if a := r.image.constantPointer(r.arch, d.pointers.Add(index*r.word)); r.image.isVariable(a) {
			return a
		}
	}
	return 0
}

// applyDescriptor lets the runtime's own account of its fields, from .NET 9 on, overrule the layout.
func (r *Runtime) applyDescriptor() {
	d := r.readDescriptor()
	if d == nil {
		return
	}
	l := &r.layout
	link, _ := number(d.Types["Thread"]["LinkNext"])
	for _, f := range []struct {
		record, field string
		offset        *int64
		origin        int64
	}{
		{"RangeSection", "Flags", &l.sectionFlags, 0},
		{"RangeSection", "HeapList", &l.sectionHeap, 0},
		{"RangeSection", "R2RModule", &l.sectionModule, 0},
		{"CodeHeapListNode", "MapBase", &l.heapMapBase, 0},
		{"CodeHeapListNode", "HeaderMap", &l.heapMap, 0},
		{"RealCodeHeader", "GCInfo", &l.headerGCInfo, 0},
		{"RealCodeHeader", "MethodDesc", &l.headerMethod, 0},
		{"RealCodeHeader", "NumUnwindInfos", &l.headerCount, 0},
		{"RealCodeHeader", "UnwindInfos", &l.headerFunctions, 0},
		{"MethodDescChunk", "!", &l.chunkSize, 0},
		{"MethodDescChunk", "FlagsAndTokenRange", &l.chunkTokens, 0},
		{"InstantiatedMethodDesc", "PerInstInfo", &l.methodArguments, 0},
		{"InstantiatedMethodDesc", "NumGenericArgs", &l.methodArity, 0},
		{"DynamicMethodDesc", "MethodName", &l.dynamicName, 0},
		{"MethodTable", "ParentMethodTable", &l.tableParent, 0},
		{"MethodTable", "Module", &l.tableModule, 0},
		{"MethodTable", "EEClassOrCanonMT", &l.tableClass, 0},
		{"MethodTable", "PerInstInfo", &l.tableArguments, 0},
		{"EEClass", "MethodTable", &l.classTable, 0},
		{"EEClass", "FieldDescList", &l.classFields, 0},
		{"Module", "Path", &l.moduleName, r.word},
		{"Module", "Base", &l.moduleAssembly, r.word},
		{"Module", "TypeDefToMethodTableMap", &l.moduleTypeMap, 0},
		{"Module", "DynamicMetadata", &l.moduleEmitted, 0},
		{"PEImage", "LoadedImageLayout", &l.imageLayout, 0},
		{"ThreadStore", "FirstThreadLink", &l.storeHead, 0},
		{"Thread", "Frame", &l.threadFrame, link},
		{"Thread", "OSId", &l.threadID, link},
		{"Thread", "LastThrownObject", &l.threadThrown, link},
		{"InlinedCallFrame", "CallSiteSP", &l.callSiteSP, 0},
		{"InlinedCallFrame", "CallerReturnAddress", &l.callReturn, 0},
		{"InlinedCallFrame", "CalleeSavedFP", &l.callFP, 0},
		{"FaultingExceptionFrame", "TargetContext", &l.faultContext, 0},
		{"SoftwareExceptionFrame", "TargetContext", &l.softwareContext, 0},
		{"Exception", "_message", &l.exceptionMessage, 0},
		{"Exception", "_innerException", &l.exceptionInner, 0},
		{"Exception", "_stackTrace", &l.exceptionTrace, 0},
	} {
		if offset, ok := number(d.Types[f.record][f.field]); ok {
			*f.offset = offset - f.origin
		}
	}
	l.exceptionDescribed = d.Types["Exception"] != nil
	if bits, ok := number(d.Globals["MethodDescTokenRemainderBitCount"]); ok && bits >= 8 && bits <= 16 {
		l.tokenBits = bits
	}
	if version, ok := number(d.Globals["GCInfoVersion"]); ok {
		l.gcInfoVersion = version
	}
	identifiers := map[backtrace.Address]FrameType{}
	for name, value := range d.Globals {
		if kind, isFrame := strings.CutSuffix(name, "FrameIdentifier"); isFrame {
			id, ok := number(value)
			// Of two names for one number, which only damage gives, the same must win every time.
			if t := FrameType(kind + "Frame"); ok && t > identifiers[backtrace.Address(id)] {
				identifiers[backtrace.Address(id)] = t
			}
		}
	}
	if len(identifiers) > 0 {
		l.frameIdentifiers = identifiers
	}
	if root := r.variable(d, "ExecutionManagerCodeRangeMapAddress"); root != 0 {
		r.table.codeRoot = root
	}
	r.table.threadStore = r.variable(d, "ThreadStore")
}
