package clr

import (
	"strconv"
	"strings"

	"github.com/stackstitch/stackstitch/backtrace"
)

// descriptor is DotNetRuntimeContractDescriptor. Its JSON is generated, without spaces, and its records and
// globals do not nest, so the few that are needed are cut out of the text; decoding it all takes ten times as long
// as the rest of Attach.
type descriptor struct {
	types, globals string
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
	if r.image.Read(r.image.constantPointer(r.arch, address+16), text) < len(text) {
		return nil
	}
	return newDescriptor(string(text), r.image.constantPointer(r.arch, address.Add(16+r.word+8)))
}

func newDescriptor(text string, pointers backtrace.Address) *descriptor {
	types, globals, _ := strings.Cut(text, `"globals":{`)
	globals, _, _ = strings.Cut(globals, "}")
	return &descriptor{types, globals, pointers}
}

// member returns the text that follows a key.
func member(text, key string) string {
	_, value, _ := strings.Cut(text, `"`+key+`":`)
	return value
}

func (d *descriptor) field(record, name string) (int64, bool) {
	_, fields, _ := strings.Cut(d.types, `"`+record+`":{`)
	fields, _, _ = strings.Cut(fields, "}")
	return number(member(fields, name))
}

// number reads a value that is written bare, as text, or first in an array that goes on to give its type.
func number(value string) (int64, bool) {
	text, _, _ := strings.Cut(strings.TrimPrefix(value, "["), ",")
	n, err := strconv.ParseInt(strings.Trim(text, `"] `), 0, 64)
	return n, err == nil && n >= 0 && n < maxFieldOffset
}

// variable returns the address that a global of the form [[index], "pointer"] stands for, or 0.
func (r *Runtime) variable(d *descriptor, name string) backtrace.Address {
	value, indirect := strings.CutPrefix(member(d.globals, name), "[[")
	if index, ok := number(value); ok && indirect {
		if a := r.image.constantPointer(r.arch, d.pointers.Add(index*r.word)); r.image.isVariable(a) {
			return a
		}
	}
	return 0
}

// applyDescriptor lets the runtime's own account of its fields, from .NET 9 on, overrule the layout.
func (r *Runtime) applyDescriptor(d *descriptor) {
	l := &r.layout
	link, _ := d.field("Thread", "LinkNext")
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
		{"ParamTypeDesc", "TypeArg", &l.typeDescTarget, 0},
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
		if offset, ok := d.field(f.record, f.field); ok {
			*f.offset = offset - f.origin
		}
	}
	_, l.exceptionDescribed = d.field("Exception", "_message")
	if bits, ok := number(member(d.globals, "MethodDescTokenRemainderBitCount")); ok && bits >= 8 && bits <= 16 {
		l.tokenBits = bits
	}
	if version, ok := number(member(d.globals, "GCInfoVersion")); ok {
		l.gcInfoVersion = version
	}
	identifiers := map[backtrace.Address]FrameType{}
	for rest := d.globals; rest != ""; {
		var before string
		before, rest, _ = strings.Cut(rest, `FrameIdentifier":`)
		if id, ok := number(rest); ok {
			identifiers[backtrace.Address(id)] = FrameType(before[strings.LastIndexByte(before, '"')+1:] + "Frame")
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
