package backtrace

import "time"

// PastedStack is a stack as some tool printed it.
type PastedStack struct {
	// Dialect is the tool: "gdb", "lldb", "clrstack".
	Dialect Source
	// Origin is that of the line on which the stack starts.
	Origin
	// Occurrences is how often a log has this trace, if the reader kept only the last of them. Otherwise it is 0.
	Occurrences int
	// FirstTime is when the first of the Occurrences was printed, if the log tells.
	FirstTime time.Time
	// Logged is set when the trace stands in a logger's record, so the program had caught the exception. It is
	// never set for a Thread that is Crashed.
	Logged bool
	// LoggedAsFatal is set when that record has the logger's highest level.
	LoggedAsFatal bool
	// Runtime is set when only one runtime spells its rows so.
	Runtime RuntimeName
	// Followed is set when the same stream printed ordinary log lines after the trace, and before any notice of the
	// process's death. After a trace that ended the process, they are of the next run.
	Followed bool
	// Frames are the rows in the order given.
	Frames []Frame
	// Garbage holds the rows after Frames that are stack words, which the debugger took for frames.
	Garbage []Frame
	// Break is the debugger's complaint after the last row.
	Break     Break
	Exception *Exception
	// Notes are the rows after the last frame that are not frames; see Frame.Notes.
	Notes []string
}

// Break is a debugger's reason for giving up on a stack.
type Break string

// The reasons. NoBreak means that none was given.
const (
	NoBreak        Break = ""
	IdenticalFrame Break = "identical-frame"
	InnerFrame     Break = "inner-frame"
	// OtherBreak is any other "Backtrace stopped", such as memory that cannot be read.
	OtherBreak Break = "other"
)

// FrameKind says whose code a frame runs.
type FrameKind string

// The kinds of frame.
const (
	Native  FrameKind = "native"
	Managed FrameKind = "managed"
	Stub    FrameKind = "stub"
	// Trampoline is the kernel's signal return code, gdb's <signal handler called>.
	Trampoline FrameKind = "signal"
	Unknown    FrameKind = "unknown"
)

// Frame is one pasted row. Any part may be absent.
type Frame struct {
	Kind FrameKind
	// PC is as printed, so on ARM32 it may have the Thumb bit.
	PC, SP *Address
	// Function is demangled and has no parameters; Parameters has their types, with the parentheses.
	Function, Parameters string
	FunctionOffset       *Offset
	Arguments            []Argument
	// Module is a path or a file name.
	Module       string
	ModuleID     string
	ModuleOffset *Offset
	File         string
	Line         int
	ILOffset     *int
	// Token is a managed method's metadata token, or 0.
	Token   uint32
	Inlined bool
	// Interrupted is set when the text says that this frame faulted: its PC is not a return address.
	Interrupted bool
	// Blamed is set on the row that an earlier report, which had more to go on, pointed at.
	Blamed bool
	// Repeats is the count of a "Repeated N times" block that holds this row, or the row's own count.
	Repeats int
	// Info is what gdb's "info frame" said of this frame.
	Info *FrameInfo
	// Notes are the rows that came just before this one and are not frames: SOS's bracketed rows, the
	// separators of an exception's trace.
	Notes []string
	// Unreadable is the whole row, when it looks like a frame and could not be read.
	Unreadable string
	// InputLine is counted as an Origin's Line is.
	InputLine int
}

// Argument is an argument's name and value as a debugger printed them.
type Argument struct{ Name, Value string }

// FrameInfo holds the values of gdb's "info frame".
type FrameInfo struct {
	// CFA follows "frame at"; CalleeCFA follows "caller of frame at", and is this frame's SP.
	CFA, CalleeCFA *Address
	SavedPC        *Address
}

// Exception is a managed exception.
type Exception struct {
	Type, Message string
	// Frames is the exception's own trace, without those of its inner exceptions, as far as the text gives it.
	Frames []Frame
	// Inner is the first inner exception, and Others are the rest of an AggregateException's.
	Inner  *Exception
	Others []*Exception
	// Omitted counts the inner exceptions that were not kept.
	Omitted int
}

// Listing is a run of pasted disassembly.
type Listing []ListedInstruction

// ListedInstruction is one row of a Listing.
type ListedInstruction struct {
	Address Address
	// Text is the mnemonic and operands, with single spaces: "movw lr, #10289".
	Text string
	// Current is set on the row that the debugger marked with an arrow.
	Current   bool
	InputLine int
}
