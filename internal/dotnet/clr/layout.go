package clr

import (
	"maps"
	"slices"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/cpu/abi"
)

// layout holds the figures of one version and architecture. A key is spelt as the contract descriptor has it, or
// would: "Record.Field" for an offset in bytes, "Record.!" for a size, and a bare name for a constant.
type layout map[string]int64

// figure is a value for 64-bit and for 32-bit targets.
type figure struct{ wide, narrow int64 }

func (f figure) on(arch backtrace.Arch) int64 {
	if arch.WordSize() == 8 {
		return f.wide
	}
	return f.narrow
}

func words(n int64) figure  { return figure{8 * n, 4 * n} }
func always(n int64) figure { return figure{n, n} }

// since gives a figure by the first major version that has it, in which 3 stands for .NET Core 3.1.
type since map[int]figure

// measuredMajors have figures of their own. A later runtime is read by its descriptor, over those of the last.
var measuredMajors = []int{3, 5, 6, 7, 8, 9, 10}

// The versions in which a record changed its shape.
const (
	firstTieringThread = 6  // tiered compilation has a thread of its own
	firstDacPointers   = 7  // g_dacTable holds addresses, and not 32-bit offsets from the module's base
	firstModuleBase    = 7  // the TypeRef map is in ModuleBase
	firstPrecodeData   = 7  // a precode's data lies apart from its code
	firstRangeMap      = 8  // code ranges form a tree, not a list
	firstDescriptor    = 9  // the runtime has a contract descriptor
	firstWideTypeRow   = 9  // a MethodTable has 24 bits for its row, and names its own module
	firstInlineEmitted = 9  // the copy of emitted metadata follows its size
	firstCodeData      = 9  // a MethodDesc leads to the versions of its code
	firstTypeStatics   = 9  // a class keeps its own static fields
	firstNibbleOffsets = 10 // a word of the nibble map may hold a method's offset
	firstFrameNumbers  = 10 // a Frame begins with a small number, not a vtable
	firstDescribed     = 11 // the descriptor has every record that a stack needs, so what it gives is not searched for
)

// figures were measured on x64 for every version, on ARM64 for .NET 10, and on ARM32 for .NET 8; the other 32-bit
// ones are estimates. Those since .NET 11 are from its source. A field that has sat at the same place in every version, and
// is read together with its neighbours, is written where it is read and listed in assumptions.
var figures = map[string]since{
	"GCInfoVersion":                    {3: always(2), 9: always(3), 10: always(4), 11: always(5)},
	"MethodDescTokenRemainderBitCount": {3: always(14), 7: always(13), 8: always(12)},
	"MethodDescTieringBit":             {3: always(29), 8: always(15)}, // in its first four bytes
	// These are indexes in g_dacTable.
	"DacTable.ThreadStore":     {3: always(16), 5: always(17), 8: always(16), 10: always(15)},
	"DacTable.FinalizerThread": {3: always(31), 5: always(32), 7: always(31), 8: always(17), 10: always(16)},
	"DacTable.AppDomain":       {3: always(35), 5: always(36), 7: always(35), 8: always(21), 10: always(20)},
	"DacTable.FirstFrame":      {3: always(139), 5: always(137), 6: always(142), 7: always(135), 8: always(123), 9: always(126)},

	"RangeSection.Flags":            {3: words(5), 8: words(2)},
	"RangeSection.HeapList":         {3: words(6), 8: words(5)},
	"RangeSection.R2RModule":        {3: words(6), 8: words(4)},
	"CodeHeapListNode.EndAddress":   {3: words(3)},
	"CodeHeapListNode.MapBase":      {3: words(4)},
	"CodeHeapListNode.HeaderMap":    {3: words(5)},
	"RealCodeHeader.DebugInfo":      {3: words(0)},
	"RealCodeHeader.EHInfo":         {3: words(1)},
	"RealCodeHeader.GCInfo":         {3: words(2)},
	"RealCodeHeader.MethodDesc":     {3: words(3)},
	"RealCodeHeader.NumUnwindInfos": {3: words(4)},
	"RealCodeHeader.UnwindInfos":    {3: {36, 20}},

	"MethodDescChunk.!":                     {3: words(3)},
	"MethodDescChunk.FlagsAndTokenRange":    {3: {18, 10}},
	"InstantiatedMethodDesc.PerInstInfo":    {3: {16, 12}, 9: {24, 16}},
	"InstantiatedMethodDesc.NumGenericArgs": {3: {26, 18}, 9: {34, 22}},
	"DynamicMethodDesc.MethodName":          {3: {24, 16}, 7: {24, 20}, 9: {32, 24}},
	"MethodTable.ParentMethodTable":         {3: always(16)},
	"MethodTable.Module":                    {3: {24, 20}},
	"MethodTable.AuxiliaryData":             {3: {32, 24}},
	"MethodTable.EEClassOrCanonMT":          {3: {40, 28}},
	"MethodTable.PerInstInfo":               {3: {48, 32}},
	"EEClass.MethodTable":                   {3: words(2)},
	"EEClass.FieldDescList":                 {3: words(3)},
	"ParamTypeDesc.TypeArg":                 {3: words(2), 7: words(1), 9: words(2)},

	"AppDomain.RootAssembly":       {3: {3208, 2304}, 5: {2928, 2104}, 6: {2728, 1960}, 7: {2552, 1832}, 8: {2936, 2108}, 9: {2216, 1592}, 10: {1088, 780}},
	"AppDomain.DomainAssemblyList": {3: {2776, 2032}, 5: {2512, 1832}, 6: {2312, 1688}, 7: {2160, 1560}, 8: {2544, 1836}, 9: {1824, 1320}, 10: {576, 420}},
	"DomainAssembly.Assembly":      {3: words(13), 7: words(0)},
	"Assembly.Module":              {3: words(3), 9: words(2)},

	"AppDomain.MethodDescVersioningStates":            {3: {2600, 1904}, 5: {2488, 1812}, 6: {2288, 1668}, 7: {2136, 1540}, 8: {2520, 1816}},
	"MethodDescVersioningState.NativeCodeVersionNode": {3: {16, 12}},
	"Module.MethodDefToILCodeVersioningStateMap":      {9: {688, 452}, 10: {480, 272}},
	"Module.DynamicILBlobTable":                       {3: {1392, 900}, 5: {1360, 884}, 6: {1344, 872}, 7: {1312, 856}, 9: {1072, 696}, 10: {792, 476}},
	"Module.ILOffsetMappingTable":                     {3: words(2), 9: words(1)}, // from the field above

	"Module.PEAssembly":              {3: words(2), 7: {264, 168}, 8: {272, 172}, 9: {280, 176}, 10: {216, 120}},
	"Module.SimpleName":              {3: words(-1), 9: words(-2), 10: words(-3)}, // from the PEAssembly, with which it moves
	"Module.TypeDefToMethodTableMap": {3: {696, 500}, 5: {664, 484}, 6: {648, 472}, 7: {752, 524}, 9: {624, 420}, 10: {416, 240}},
	"Module.DynamicMetadata":         {3: {1720, 1012}, 5: {1688, 996}, 6: {1672, 984}, 7: {1776, 1036}, 9: {1120, 644}, 10: {840, 464}},
	"PEAssembly.PEImage":             {3: words(1)},
	"PEImageLayout.Base":             {3: words(1)},
	"PEImageLayout.Size":             {3: words(2)},
	"PEImageLayout.Flags":            {3: {20, 12}},
	"PEAssembly.MDImport":            {3: {32, 16}, 7: words(3)},
	"PEImage.LoadedImageLayout":      {3: {88, 52}, 5: {104, 60}, 6: {112, 68}, 7: {112, 92}, 8: {120, 96}, 10: {128, 104}},
	"MDInternalRO.Metadata":          {3: {1496, 888}, 7: {1464, 872}},

	// A Thread's offsets count from its link in the ThreadStore's list.
	"ThreadStore.FirstThreadLink": {3: {168, 120}, 5: {160, 116}, 10: {88, 52}},
	"Thread.Frame":                {3: {-240, -196}, 5: {-224, -192}, 7: {-216, -188}, 9: {-104, -108}},
	"Thread.CachedStackBase":      {3: words(2), 9: words(1)},
	"Thread.CachedStackLimit":     {3: words(3), 9: words(2)},
	"Thread.OSId":                 {3: {200, 100}, 5: {192, 96}, 9: {184, 92}},
	"Thread.GCHandle":             {3: {208, 104}, 5: {200, 100}, 9: {192, 96}},
	"Thread.LastThrownObject":     {3: {248, 128}, 5: {232, 120}, 9: {224, 116}},
	"Thread.ExceptionTracker":     {11: words(0)},
	"ExceptionInfo.ThrownObject":  {11: words(1)},

	"FramedMethodFrame.TransitionBlockPtr": {3: words(2)},
	"FramedMethodFrame.MethodDescPtr":      {3: words(3)},
	"InlinedCallFrame.Datum":               {3: words(2)},
	"InlinedCallFrame.CallSiteSP":          {3: {32, 12}, 9: words(3)},
	"InlinedCallFrame.CallerReturnAddress": {3: {40, 16}, 9: words(4)},
	"InlinedCallFrame.CalleeSavedFP":       {3: {48, 20}, 9: words(5)},
	"FaultingExceptionFrame.TargetContext": {3: words(4)},
	"SoftwareExceptionFrame.TargetContext": {3: {288, 80}},
	"SoftwareExceptionFrame.ReturnAddress": {3: words(2)},
	"ResumableFrame.TargetContextPtr":      {3: words(2)},
	"HijackFrame.ReturnAddress":            {3: words(2)},
	"HijackFrame.HijackArgsPtr":            {3: words(4)},
	"HijackArgs.!":                         {3: always(176), 10: always(192)}, // read only on ARM64

	"Exception._message":           {3: words(2)},
	"Exception._innerException":    {3: words(4)},
	"Exception._stackTrace":        {3: words(6)},
	"StackTraceArrayHeader.!":      {3: words(2), 9: {16, 12}},
	"StackTraceElement.!":          {3: words(4)},
	"StackTraceElement.Ip":         {3: words(0)},
	"StackTraceElement.MethodDesc": {3: words(2)},

	"ContinuationObject.Next":       {11: words(1)},
	"ContinuationObject.ResumeInfo": {11: words(2)},
	"AsyncResumeInfo.DiagnosticIP":  {11: words(1)},
}

// assumptions are the offsets that are written where they are read, by the contract that they are part of. A
// descriptor that has one elsewhere makes that contract unusable.
var assumptions = map[contract]map[string]figure{
	executionManager: {
		"RangeSectionMap.TopLevelData": words(0), "RangeSection.RangeBegin": words(0), "RangeSection.RangeEndOpen": words(1),
		"RangeSectionFragment.Next": words(0), "RangeSectionFragment.RangeBegin": words(1), "RangeSectionFragment.RangeEndOpen": words(2),
		"RangeSectionFragment.RangeSection": words(3),
	},
	typeSystem: {
		"MethodTable.MTFlags": always(0), "MethodTable.BaseSize": always(4), "MethodTable.MTFlags2": always(8), "MethodTable.NumVirtuals": always(12),
		"MethodDesc.Flags3AndTokenRemainder": always(0), "MethodDesc.ChunkIndex": always(2), "MethodDesc.Slot": always(4), "MethodDesc.Flags": always(6),
		"MethodDescChunk.MethodTable": words(0), "MethodDescChunk.Size": words(2), "MethodDescAlignment": words(1),
		"FieldDesc.MTOfEnclosingClass": words(0), "FieldDesc.DWord1": words(1), "FieldDesc.DWord2": {12, 8}, "FieldDesc.!": {16, 12},
	},
	objects:    {"String.m_StringLength": words(1), "String.m_FirstChar": {12, 8}, "Array.m_NumComponents": words(1), "Array.!": words(2)},
	threads:    {"Thread.State": always(0), "Thread.Frame": always(8), "Thread.Id": {16, 12}},
	stackWalk:  {"Frame.Next": words(1)},
	exceptions: {"StackTraceArrayHeader.Size": always(0)},
}

// layoutOf returns the layout of a known major version.
func layoutOf(major int, arch backtrace.Arch) layout {
	l := layout{}
	for name, history := range figures {
		for _, first := range slices.Sorted(maps.Keys(history)) {
			if first <= major {
				l[name] = history[first].on(arch)
			}
		}
	}
	switch arch {
	case backtrace.ARM:
		l["DacTable.FirstFrame"]++
	case backtrace.ARM64: // a lock, and the head of a Thread, are larger
		l["Thread.Frame"] -= 40
		l["SoftwareExceptionFrame.TargetContext"] = 192
		if major >= 7 && major < 10 {
			l["ThreadStore.FirstThreadLink"] += 8
			l["Module.PEAssembly"] += 8
		}
	}
	return l
}

// machine holds what differs by architecture alone.
type machine struct {
	// functionSize is the size of a RUNTIME_FUNCTION. lengthUnit scales the length in an ARM unwind record.
	functionSize int64
	lengthUnit   uint32
	// mapLevels and mapTopBit shape the tree of code ranges, whose levels each take 8 bits of an address.
	mapLevels, mapTopBit int

	// calleeSaved is the order in which the runtime's stubs store registers; the return address follows, or is lr.
	calleeSaved []backtrace.Register
	// blockSaved and blockReturn are the offsets of those in a TransitionBlock.
	blockSaved, blockReturn int64
	// captured is the order of the registers in a HelperMethodFrame.
	captured []backtrace.Register

	// contextFlags, contextFirst and contextStatus are offsets in a CONTEXT, and context the order of its registers.
	contextFlags, contextFirst, contextStatus int64
	context                                   []backtrace.Register
}

var machines = map[backtrace.Arch]*machine{
	backtrace.X64: {
		functionSize: 12, mapLevels: 5, mapTopBit: 56,
		calleeSaved: []backtrace.Register{12, 13, 14, 15, 3, 6}, blockSaved: 48, blockReturn: 96,
		captured:     []backtrace.Register{12, 13, 14, 15, 3, 6},
		contextFlags: 0x30, contextFirst: 0x78, contextStatus: 0x44,
		context: append(abi.X64Registers[:], backtrace.X64.PC()),
	},
	backtrace.ARM: {
		functionSize: 8, lengthUnit: 2, mapLevels: 2, mapTopBit: 31,
		calleeSaved: []backtrace.Register{4, 5, 6, 7, 8, 9, 10, 11}, blockReturn: 32,
		captured:     []backtrace.Register{4, 5, 6, 7, 8, 9, 10, 11},
		contextFirst: 4, contextStatus: 68,
		context: []backtrace.Register{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15},
	},
	backtrace.ARM64: {
		functionSize: 8, lengthUnit: 4, mapLevels: 5, mapTopBit: 56,
		calleeSaved: []backtrace.Register{29, backtrace.NoRegister, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28}, blockReturn: 8,
		captured:     []backtrace.Register{19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29},
		contextFirst: 8, contextStatus: 4,
		context: []backtrace.Register{
			0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31, 32,
		},
	},
}
