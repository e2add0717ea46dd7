// Package callstack is the model that the stages after unwinding share: named frames, their stacks, and the
// process that they are of.
package callstack

import (
	"iter"
	"slices"

	"github.com/stackstitch/stackstitch/annotate/report"
	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/managed"
)

// Stack is one thread, walked and named.
type Stack struct {
	Target *Target
	Thread *backtrace.Thread
	// Pasted is the thread's own pasted stack, or another input's view of the same thread, or nil.
	Pasted *backtrace.PastedStack
	// Printed is the trace that the runtime printed for the thread as it died, where another input has it.
	Printed *backtrace.PastedStack
	// Frames start at the innermost. Inlined frames come before the frame that holds them.
	Frames    Frames
	End       report.End
	EndReason string
	// Exception is the one that was thrown last on the thread, which may have been handled since.
	Exception *Exception
	// FailFast is the call with which the thread is ending the process, or nil.
	FailFast *FailFast
	// Name is the one that the program or the runtime gave the thread, where a dump has it.
	Name string
	// Wait is what the thread is blocked on, or nil. Activity is what else its managed frames show.
	Wait     *backtrace.Wait
	Activity managed.Activity
	// Blocked is set when the kernel or the runtime shows that the thread waits, for whatever it may be.
	Blocked bool
}

// FailFast is a call of Environment.FailFast.
type FailFast struct {
	Message string
	// Exception is the one that was given with the message, or nil.
	Exception *Exception
	// Assertion is set when a failed Debug.Assert made the call.
	Assertion bool
}

// FatalErrorRecord is the type of what CoreCLR records on a thread at any fatal error. Nothing threw it.
const FatalErrorRecord = "System.ExecutionEngineException"

// Exception is a managed exception.
type Exception struct {
	Type, Message string
	// Frames are the trace that it recorded, starting where it was thrown.
	Frames Frames
	// Inner is the first inner exception, and Others are the rest of an AggregateException's.
	Inner  *Exception
	Others []*Exception
	// Omitted counts the inner exceptions that were not kept.
	Omitted int
}

// All yields the exception and each one within it, outermost first. The exception may be nil.
func (e *Exception) All() iter.Seq[*Exception] {
	return func(yield func(*Exception) bool) { e.visit(yield) }
}

func (e *Exception) visit(yield func(*Exception) bool) bool {
	return e == nil || yield(e) && e.Inner.visit(yield) && !slices.ContainsFunc(e.Others, func(other *Exception) bool { return !other.visit(yield) })
}

// Root returns the exception with which all began.
func (e *Exception) Root() *Exception {
	for e.Inner != nil {
		e = e.Inner
	}
	return e
}

// Frame is one call on a stack.
type Frame struct {
	*Place
	SP      *backtrace.Address
	FoundBy report.FoundBy
	// Class is set by the stage of that name.
	Class
	// AfterGap is set when frames may be missing before this one.
	AfterGap bool
	// NotSafepoint is set when a managed return address is one that the method's GC info does not allow.
	NotSafepoint bool
	// Registers are those known in a frame that was interrupted, and otherwise nil.
	Registers *backtrace.Registers
	// State is set in the top physical frames of a thread whose variables may be read.
	State *State
	// Signal is the signal that interrupted this frame, where a signal frame keeps it.
	Signal *backtrace.Signal
	// Mismatch is set when this frame's unwind table and the runtime's record disagree about its caller.
	Mismatch    *Mismatch
	Transitions []report.Transition
	GCRefs      []report.GCRef
}

// Place is where in the code a frame stands. The frames at one address share it, so change only a copy.
// The fields that report.Frame also has mean the same here.
type Place struct {
	Kind backtrace.FrameKind
	// At is valid when PC is set.
	PC                   *backtrace.Address
	At                   backtrace.PC
	Interrupted, Inlined bool
	// FromIL is set for an inlined method that was inferred.
	FromIL, AfterMissing bool

	Function, Parameters, Display string
	FunctionOffset                *backtrace.Offset
	// Image is the module that holds the code, or nil.
	Image        *backtrace.Module
	Module       string
	ModuleOffset *backtrace.Offset
	File         string
	Line         int
	Document     managed.Document

	Code       managed.CodeKind
	Token      report.Token
	ILOffset   *int
	Funclet    string
	TryRegions []report.TryRegion
	Stub       string
	NoCFI      bool
	// Hidden and DoesNotReturn are what a method's attributes say.
	Hidden, DoesNotReturn bool
	// Provenance is what the method's assembly says of who made it.
	Provenance managed.Provenance

	// Row is the pasted row that shows the frame, or nil. The rest come from one.
	Row        *backtrace.Frame
	Arguments  []report.Argument
	Repeats    int
	Notes      []string
	Unreadable string
}

// Mismatch holds the two answers for a caller's stack pointer.
type Mismatch struct {
	ByTable, ByRecord backtrace.Address
	// Record is the type of the runtime's explicit Frame.
	Record string
}
