package pack

import (
	"time"

	"github.com/stackstitch/stackstitch/backtrace"
)

// These types are pack.json. They repeat the model on purpose: their keys are fixed for ever, and its fields are
// not. A key may be added if a reader loses nothing by ignoring it; any other change needs a new format.
// A string is taken for private text of the process, unless its "text" tag says otherwise: see textKind.

type (
	address = backtrace.Address // as "0x" and hex digits
	offset  = backtrace.Offset
)

type storedPack struct {
	Format    int             `json:"format"`
	Tool      string          `json:"tool" text:"fixed"`
	Redacted  bool            `json:"redacted,omitempty"`
	Processes []storedProcess `json:"processes"`
	Events    []storedEvent   `json:"events,omitempty"`
	// Messages are what format 1 has in place of Events.
	Messages          []storedMessage `json:"messages,omitempty"`
	RunTogether       int             `json:"run_together,omitempty"`
	OmittedCrashes    int             `json:"omitted_crashes,omitempty"`
	OmittedExceptions int             `json:"omitted_exceptions,omitempty"`
	CutShort          []string        `json:"cut_short,omitempty" text:"path"`
	Fetched           bool            `json:"fetched,omitempty"`
	FetchFailures     []storedFailure `json:"fetch_failures,omitempty"`
}

type storedMessage struct {
	Text      string `json:"text"`
	InputLine int    `json:"input_line,omitempty"`
}

type storedOrigin struct {
	Line   int       `json:"input_line,omitempty"`
	Stream int       `json:"stream,omitempty"`
	PID    int       `json:"pid,omitempty"`
	Time   time.Time `json:"time,omitzero"`
}

type storedEvent struct {
	Kind string `json:"kind" text:"fixed"`
	storedOrigin
	Fatal    bool   `json:"fatal,omitempty"`
	Logged   bool   `json:"logged,omitempty"`
	Followed bool   `json:"followed,omitempty"`
	Subject  string `json:"subject,omitempty"`
	Detail   string `json:"detail,omitempty"`
	File     string `json:"file,omitempty" text:"path"`
	FileLine int    `json:"file_line,omitempty"`
	Signal   string `json:"signal,omitempty" text:"fixed"`
	Status   int    `json:"status,omitempty"`
}

type storedFailure struct {
	Kind     string `json:"kind" text:"fixed"`
	Name     string `json:"name,omitempty" text:"path"`
	ID       string `json:"id,omitempty" text:"fixed"`
	Checksum string `json:"checksum,omitempty" text:"fixed"`
	Reason   string `json:"reason,omitempty"`
}

type storedProcess struct {
	Source          string                `json:"source,omitempty" text:"fixed"`
	Arch            string                `json:"arch,omitempty" text:"fixed"`
	PID             int                   `json:"pid,omitempty"`
	Command         string                `json:"command,omitempty"`
	Entry           address               `json:"entry,omitempty"`
	Signal          *storedSignal         `json:"signal,omitempty" text:"fixed"`
	PointerAuthMask address               `json:"pointer_auth_mask,omitempty"`
	MissingBytes    int64                 `json:"missing_bytes,omitempty"`
	Damage          string                `json:"damage,omitempty"`
	Threads         []storedThread        `json:"threads,omitempty"`
	Modules         []storedModule        `json:"modules,omitempty"`
	Regions         []storedRegion        `json:"regions,omitempty" text:"fixed"`
	Listings        [][]storedInstruction `json:"listings,omitempty"`
	// Memory names an entry. It is empty when the input held no memory at all.
	Memory  string         `json:"memory,omitempty" text:"fixed"`
	Answers []storedAnswer `json:"answers,omitempty"`
	PerfMap *storedPerfMap `json:"perf_map,omitempty"`
}

// storedAnswer is a memory.Question and its answer.
type storedAnswer struct {
	Kind  string      `json:"kind" text:"fixed"`
	At    address     `json:"at,omitempty"`
	Value jsonValue   `json:"value,omitempty"`
	File  *storedFile `json:"file,omitempty"`
}

type storedSignal struct {
	Name    string   `json:"name"`
	Code    *int     `json:"code,omitempty"`
	Address *address `json:"address,omitempty"`
	Sender  *int     `json:"sender,omitempty"`
	Access  string   `json:"access,omitempty"`
}

type storedRegion struct {
	Start address `json:"start"`
	End   address `json:"end"`
	// Access has the letters of "rwx" that apply.
	Access string `json:"access,omitempty"`
}

type storedInstruction struct {
	Address   address `json:"address"`
	Text      string  `json:"text"`
	Current   bool    `json:"current,omitempty"`
	InputLine int     `json:"input_line,omitempty"`
}

type storedThread struct {
	ID            int           `json:"id,omitempty"`
	Name          string        `json:"name,omitempty"`
	Crashed       bool          `json:"crashed,omitempty"`
	WaitsForChild bool          `json:"waits_for_child,omitempty"`
	Signal        *storedSignal `json:"signal,omitempty" text:"fixed"`
	// Registers go by gdb's names.
	Registers map[string]address `json:"registers,omitempty" text:"fixed"`
	Pasted    *storedStack       `json:"pasted,omitempty"`
}

type storedStack struct {
	Dialect string `json:"dialect,omitempty" text:"fixed"`
	storedOrigin
	Occurrences   int           `json:"occurrences,omitempty"`
	FirstTime     time.Time     `json:"first_time,omitzero"`
	Logged        bool          `json:"logged,omitempty"`
	LoggedAsFatal bool          `json:"logged_as_fatal,omitempty"`
	Followed      bool          `json:"followed,omitempty"`
	Runtime       string        `json:"runtime,omitempty" text:"fixed"`
	Frames        []storedFrame `json:"frames,omitempty"`
	Garbage       []storedFrame `json:"garbage,omitempty"`
	Break         string        `json:"break,omitempty" text:"fixed"`
	// Exceptions start at the outermost.
	Exceptions []storedException `json:"exceptions,omitempty"`
	Notes      []string          `json:"notes,omitempty" text:"printed"`
}

type storedException struct {
	Type    string        `json:"type,omitempty"`
	Message string        `json:"message,omitempty"`
	Frames  []storedFrame `json:"frames,omitempty"`
	// Others are the chains of an AggregateException's further inner exceptions.
	Others  [][]storedException `json:"others,omitempty"`
	Omitted int                 `json:"omitted,omitempty"`
}

type storedFrame struct {
	Kind           string           `json:"kind,omitempty" text:"fixed"`
	PC             *address         `json:"pc,omitempty"`
	SP             *address         `json:"sp,omitempty"`
	Function       string           `json:"function,omitempty"`
	Parameters     string           `json:"parameters,omitempty"`
	FunctionOffset *offset          `json:"function_offset,omitempty"`
	Arguments      []storedArgument `json:"arguments,omitempty"`
	Module         string           `json:"module,omitempty" text:"path"`
	ModuleID       string           `json:"module_id,omitempty" text:"fixed"`
	ModuleOffset   *offset          `json:"module_offset,omitempty"`
	File           string           `json:"file,omitempty"`
	Line           int              `json:"line,omitempty"`
	ILOffset       *int             `json:"il_offset,omitempty"`
	Token          uint32           `json:"token,omitempty"`
	Inlined        bool             `json:"inlined,omitempty"`
	Interrupted    bool             `json:"interrupted,omitempty"`
	Blamed         bool             `json:"blamed,omitempty"`
	Repeats        int              `json:"repeats,omitempty"`
	Info           *storedFrameInfo `json:"info,omitempty"`
	Notes          []string         `json:"notes,omitempty" text:"printed"`
	Unreadable     string           `json:"unreadable,omitempty" text:"printed"`
	InputLine      int              `json:"input_line,omitempty"`
}

type storedArgument struct {
	Name  string `json:"name,omitempty"`
	Value string `json:"value" text:"printed"`
}

type storedFrameInfo struct {
	CFA       *address `json:"cfa,omitempty"`
	CalleeCFA *address `json:"callee_cfa,omitempty"`
	SavedPC   *address `json:"saved_pc,omitempty"`
}

type storedModule struct {
	Path     string          `json:"path" text:"path"`
	Base     address         `json:"base,omitempty"`
	ID       string          `json:"id,omitempty" text:"fixed"`
	Deleted  bool            `json:"deleted,omitempty"`
	Mappings []storedMapping `json:"mappings,omitempty"`

	// The rest are the look-ups that the report made, whether or not they found anything.
	Image      *storedImage      `json:"image,omitempty"`
	Companions []storedCompanion `json:"companions,omitempty"`
	Code       []storedCode      `json:"code,omitempty" text:"symbol"`
	Names      []storedName      `json:"names,omitempty" text:"fixed"`
}

type storedMapping struct {
	Start      address `json:"start"`
	End        address `json:"end"`
	FileOffset int64   `json:"file_offset"`
}

type storedImage struct {
	Status     string      `json:"status" text:"fixed"`
	Path       string      `json:"path,omitempty" text:"path"`
	ID         string      `json:"id,omitempty" text:"fixed"`
	Reason     string      `json:"reason,omitempty"`
	Consistent bool        `json:"consistent,omitempty"`
	File       *storedFile `json:"file,omitempty"`
}

type storedCompanion struct {
	Kind string      `json:"kind" text:"fixed"`
	Name string      `json:"name,omitempty" text:"symbol"`
	ID   string      `json:"id,omitempty" text:"fixed"`
	CRC  uint32      `json:"crc,omitempty"`
	File *storedFile `json:"file,omitempty"`
}

type storedFile struct {
	Entry string `json:"entry" text:"fixed"`
	Size  int64  `json:"size"`
	// Failure is what a read said of a part that the file itself lacked.
	Failure string         `json:"failure,omitempty"`
	Answers []storedAnswer `json:"answers,omitempty"`
}

type storedCode struct {
	Offset    offset           `json:"offset"`
	Functions []storedFunction `json:"functions,omitempty"`
}

type storedFunction struct {
	Function   string `json:"function"`
	Parameters string `json:"parameters,omitempty"`
	File       string `json:"file,omitempty"`
	Line       int    `json:"line,omitempty"`
	Start      offset `json:"start,omitempty"`
	End        offset `json:"end,omitempty"`
}

type storedName struct {
	Name   string  `json:"name"`
	Offset *offset `json:"offset,omitempty"`
}

type storedPerfMap struct {
	Found []storedPerfEntry `json:"found,omitempty"`
}

type storedPerfEntry struct {
	// At is the address that was looked up.
	At         address `json:"at"`
	Start      address `json:"start"`
	End        address `json:"end"`
	Assembly   string  `json:"assembly,omitempty"`
	Function   string  `json:"function,omitempty"`
	Parameters string  `json:"parameters,omitempty"`
	Stub       string  `json:"stub,omitempty"`
}
