package clr

import "github.com/stackstitch/stackstitch/backtrace"

// layout holds what differs between versions and architectures. Offsets are in bytes. A field that has sat
// at the same number of words in every version is written where it is read.
type layout struct {
	gcInfoVersion int64

	// Roots and code.
	dacSlotSize                                              int64 // 4 where g_dacTable holds offsets from the module's base
	dacSlotsRelative                                         bool
	threadStoreSlot                                          int64
	rangeMap                                                 bool // a tree of ranges, not a list
	nibbleOffsets                                            bool // a word of the nibble map may hold a method's offset
	sectionFlags, sectionHeap, sectionModule                 int64
	heapMapBase, heapMap                                     int64
	headerGCInfo, headerMethod, headerCount, headerFunctions int64

	// Methods and types.
	tokenBits                                            int64 // of a method's row, in its MethodDesc
	chunkSize, chunkTokens                               int64
	methodArguments, methodArity                         int64
	dynamicName                                          int64
	wideTypeRow                                          bool // 24 bits, and the MethodTable names its own module
	tableParent, tableModule, tableClass, tableArguments int64
	classTable, classFields                              int64
	typeDescTarget                                       int64

	// Modules. The search for the PEAssembly starts here, and the name moves with it.
	moduleAssembly, moduleName int64
	moduleTypeMap              int64
	moduleMapsSplit            bool // the TypeRef map is in ModuleBase
	moduleEmitted              int64
	emittedInline              bool // the copy of emitted metadata follows its size
	imageLayout                int64
	assemblyImport             int64
	importRoot                 int64

	// Threads. Offsets are from the link of the ThreadStore's list.
	storeHead                                        int64
	threadFrame, threadStack, threadID, threadThrown int64

	// Frames. firstFrameSlot and frameOrder place the vtables in g_dacTable; without them identities are small numbers.
	firstFrameSlot                 int64
	frameOrder                     []FrameType
	frameIdentifiers               map[backtrace.Address]FrameType
	callSiteSP, callReturn, callFP int64
	faultContext, softwareContext  int64
	hijackSize                     int64 // of HijackArgs, on ARM64

	exceptionMessage, exceptionInner, exceptionTrace int64
	exceptionDescribed                               bool
	narrowTraceHeader                                bool
}

// release holds the measured figures of a major version. Offsets come in pairs, for 64-bit and 32-bit targets.
// Every version was measured on x64, .NET 10 on ARM64 too, and .NET 8 on ARM32; the other 32-bit figures are
// estimates. Each offset is where a search begins, and is used only once the dump confirms it.
type release struct {
	gcInfo, tokenBits                int64
	threadStoreSlot, firstFrameSlot  int64
	storeHead, threadFrame, threadID byWidth
	moduleAssembly, moduleTypeMap    byWidth
	imageLayout, importRoot          byWidth
}

type byWidth struct{ wide, narrow int64 }

// The columns are the fields of release, in order.
var releases = map[int]release{
	3:  {2, 14, 16, 139, byWidth{168, 120}, byWidth{-240, -196}, byWidth{200, 100}, byWidth{16, 8}, byWidth{696, 500}, byWidth{88, 52}, byWidth{1496, 888}},
	5:  {2, 14, 17, 137, byWidth{160, 116}, byWidth{-224, -192}, byWidth{192, 96}, byWidth{16, 8}, byWidth{664, 484}, byWidth{104, 60}, byWidth{1496, 888}},
	6:  {2, 14, 17, 142, byWidth{160, 116}, byWidth{-224, -192}, byWidth{192, 96}, byWidth{16, 8}, byWidth{648, 472}, byWidth{112, 68}, byWidth{1496, 888}},
	7:  {2, 13, 17, 135, byWidth{160, 116}, byWidth{-216, -188}, byWidth{192, 96}, byWidth{264, 168}, byWidth{752, 524}, byWidth{112, 92}, byWidth{1464, 872}},
	8:  {2, 12, 16, 123, byWidth{160, 116}, byWidth{-216, -188}, byWidth{192, 96}, byWidth{272, 172}, byWidth{752, 524}, byWidth{120, 96}, byWidth{1464, 872}},
	9:  {3, 12, 16, 126, byWidth{160, 116}, byWidth{-104, -108}, byWidth{184, 92}, byWidth{280, 176}, byWidth{624, 420}, byWidth{120, 96}, byWidth{1464, 872}},
	10: {4, 12, 15, 0, byWidth{88, 52}, byWidth{-104, -108}, byWidth{184, 92}, byWidth{216, 120}, byWidth{416, 240}, byWidth{128, 104}, byWidth{1464, 872}},
}

// layoutOf returns the layout of a major version, in which 3 stands for .NET Core 3.1.
func layoutOf(major int, arch backtrace.Arch) (layout, bool) {
	rel, known := releases[major]
	if !known {
		return layout{}, false
	}
	w, machine := int64(arch.WordSize()), machines[arch]
	pick := func(offsets byWidth) int64 {
		if w == 8 {
			return offsets.wide
		}
		return offsets.narrow
	}
	// since chooses between a field's place before a version and from then on.
	since := func(first int, before, after int64) int64 {
		if major >= first {
			return after
		}
		return before
	}
	method := since(9, 8, 8+w) // the size of a plain MethodDesc
	callSite := since(9, pick(byWidth{32, 12}), 3*w)
	l := layout{
		gcInfoVersion: rel.gcInfo,

		dacSlotSize: since(7, 4, w), dacSlotsRelative: major < 7, threadStoreSlot: rel.threadStoreSlot,
		rangeMap: major >= 8, nibbleOffsets: major >= 10,
		sectionFlags: since(8, 5*w, 2*w), sectionHeap: since(8, 6*w, 5*w), sectionModule: since(8, 6*w, 4*w),
		heapMapBase: 4 * w, heapMap: 5 * w,
		headerGCInfo: 2 * w, headerMethod: 3 * w, headerCount: 4 * w, headerFunctions: 4*w + 4,

		tokenBits: rel.tokenBits, chunkSize: 3 * w, chunkTokens: 2*w + 2,
		methodArguments: method + w, methodArity: method + 2*w + 2,
		dynamicName: method + w + since(7, w, 8),
		wideTypeRow: major >= 9,
		tableParent: 16, tableModule: 16 + w, tableClass: 16 + 3*w, tableArguments: 16 + 4*w,
		classTable: 2 * w, classFields: 3 * w, typeDescTarget: since(7, 2*w, since(9, w, 2*w)),

		moduleAssembly: pick(rel.moduleAssembly), moduleTypeMap: pick(rel.moduleTypeMap), moduleMapsSplit: major >= 7,
		moduleEmitted: pick(rel.moduleTypeMap) + since(9, 128, 56)*w, emittedInline: major >= 9,
		imageLayout: pick(rel.imageLayout), assemblyImport: since(7, pick(byWidth{32, 16}), 3*w), importRoot: pick(rel.importRoot),

		storeHead: pick(rel.storeHead), threadFrame: pick(rel.threadFrame) - machine.threadPadding,
		threadStack: since(9, 2*w, w), threadID: pick(rel.threadID),

		firstFrameSlot: rel.firstFrameSlot + machine.extraSlots, frameOrder: frameOrder(major),
		callSiteSP: callSite, callReturn: callSite + w, callFP: callSite + 2*w,
		faultContext: 4 * w, softwareContext: machine.softwareContext,

		exceptionMessage: 2 * w, exceptionInner: 4 * w, exceptionTrace: 6 * w, narrowTraceHeader: major >= 9,
	}
	l.threadThrown = l.threadID + pick(byWidth{40, 24}) + since(5, w, 0)
	// The path, and in .NET 10 the file name, lie between the name and the PEAssembly.
	l.moduleName = l.moduleAssembly - w - since(9, 0, w) - since(10, 0, w)
	if major >= 7 && major < 10 {
		l.storeHead += machine.lockPadding
		l.moduleName += machine.lockPadding
		l.moduleAssembly += machine.lockPadding
	}
	if arch == backtrace.ARM64 {
		l.hijackSize = since(10, 176, 192)
	}
	if major >= 10 {
		l.frameIdentifiers = numberedFrames()
	}
	return l, true
}

// machine holds what differs by architecture alone.
type machine struct {
	// functionSize is the size of a RUNTIME_FUNCTION. lengthUnit scales the length in an ARM unwind record.
	functionSize int64
	lengthUnit   uint32
	// mapLevels and mapTopBit shape the tree of code ranges, whose levels each take 8 bits of an address.
	mapLevels, mapTopBit int
	// lockPadding and threadPadding are how much larger than on x64 a lock and the head of a Thread are.
	lockPadding, threadPadding int64
	// extraSlots counts the variables that g_dacTable has here and not on x64.
	extraSlots      int64
	softwareContext int64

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
		functionSize: 12, mapLevels: 5, mapTopBit: 56, softwareContext: 288,
		calleeSaved: []backtrace.Register{12, 13, 14, 15, 3, 6}, blockSaved: 48, blockReturn: 96,
		captured:     []backtrace.Register{12, 13, 14, 15, 3, 6},
		contextFlags: 0x30, contextFirst: 0x78, contextStatus: 0x44,
		context: []backtrace.Register{0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15, 16},
	},
	backtrace.ARM: {
		functionSize: 8, lengthUnit: 2, mapLevels: 2, mapTopBit: 31, extraSlots: 1, softwareContext: 80,
		calleeSaved: []backtrace.Register{4, 5, 6, 7, 8, 9, 10, 11}, blockReturn: 32,
		captured:     []backtrace.Register{4, 5, 6, 7, 8, 9, 10, 11},
		contextFirst: 4, contextStatus: 68,
		context: []backtrace.Register{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15},
	},
	backtrace.ARM64: {
		functionSize: 8, lengthUnit: 4, mapLevels: 5, mapTopBit: 56, lockPadding: 8, threadPadding: 40, softwareContext: 192,
		calleeSaved: []backtrace.Register{29, backtrace.NoRegister, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28}, blockReturn: 8,
		captured:     []backtrace.Register{19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29},
		contextFirst: 8, contextStatus: 4,
		context: []backtrace.Register{
			0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31, 32,
		},
	},
}
