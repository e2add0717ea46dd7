package report

// Finding is one thing that the report claims, with its evidence.
type Finding struct {
	Code      Code      `json:"code"`
	Certainty Certainty `json:"certainty"`
	// Thread and Frame are indexes in Report.Threads and Thread.Frames, where the finding concerns one.
	Thread *int `json:"thread,omitempty"`
	Frame  *int `json:"frame,omitempty"`
	// Message is the claim and its evidence, in sentences.
	Message string `json:"message"`
	// Next is what to do about it, in sentences.
	Next string `json:"next,omitempty"`
	// Commands go with Next, and are meant to be copied, one to a line.
	Commands []string `json:"commands,omitempty"`
}

// Certainty says how far the evidence carries a finding.
type Certainty string

// The degrees of certainty.
const (
	Certain  Certainty = "certain"
	Likely   Certainty = "likely"
	Possible Certainty = "possible"
)

// Code is the kind of a finding. Later versions add codes.
type Code string

// The findings about the walk and its inputs. Any other code is about the cause of the crash.
const (
	IdenticalFrame Code = "identical-frame"
	InnerFrame     Code = "inner-frame"
	GarbageFrames  Code = "garbage-frames"
	DebuggerBreak  Code = "debugger-break"
	NoCFI          Code = "no-cfi"
	Stub           Code = "stub"
	CFIMismatch    Code = "cfi-mismatch"
	NotASafepoint  Code = "not-a-safepoint"
	BadGCReference Code = "bad-gc-reference"
	ImageMissing   Code = "missing-image"
	ImageMismatch  Code = "image-mismatch"
	ImageUnchecked Code = "unverified-image"
	MissingSymbols Code = "missing-symbols"
	UnknownRuntime Code = "unknown-runtime"
	TruncatedCore  Code = "truncated-core"
	DifferentCrash Code = "different-crash"
	CollectMore    Code = "collect-more"
	CallSite       Code = "call-site"
	InternalError  Code = "internal-error"
)

// IsCause reports whether the finding is about why the process died, rather than about the walk.
func (c Code) IsCause() bool {
	switch c {
	case IdenticalFrame, InnerFrame, GarbageFrames, DebuggerBreak, NoCFI, Stub, CFIMismatch, NotASafepoint,
		BadGCReference, ImageMissing, ImageMismatch, ImageUnchecked, MissingSymbols, UnknownRuntime,
		TruncatedCore, DifferentCrash, CollectMore, CallSite, InternalError:
		return false
	default:
		return true
	}
}
