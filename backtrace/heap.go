package backtrace

// Heap is the objects of the GC heap, counted by type. Those that are garbage and not yet collected count too.
// Packs store it, and the types within it, under these keys.
type Heap struct {
	// Absent is set when the dump lacks most of the heap. Unreadable is another reason, as a clause, why nothing was counted.
	Absent     bool   `json:"absent,omitempty"`
	Unreadable string `json:"unreadable,omitempty"`

	// Objects and Bytes leave out Free, the space between objects.
	Objects int64 `json:"objects,omitempty"`
	Bytes   int64 `json:"bytes,omitempty"`
	Free    int64 `json:"free,omitempty"`
	// Limit is the collector's hard limit, or 0.
	Limit int64 `json:"limit,omitempty"`
	// Failed is set when the collector has recorded an allocation that it could not make. Refused is its size, or 0.
	Failed  bool  `json:"failed,omitempty"`
	Refused int64 `json:"refused,omitempty"`
	// ServerHeaps is 0 for the Workstation GC.
	ServerHeaps int `json:"server_heaps,omitempty"`
	// Types are the largest, and OtherTypes counts the rest.
	Types      []HeapType `json:"types,omitempty"`
	OtherTypes int        `json:"other_types,omitempty"`

	// Uncounted are the bytes that the dump lacks, or that follow damage in their region. Damage is where that starts.
	Uncounted int64   `json:"uncounted,omitempty"`
	Damage    Address `json:"damage,omitempty"`
	// Unlisted is set when the list of regions breaks off, and Collecting when objects were being moved.
	Unlisted   bool `json:"unlisted,omitempty"`
	Collecting bool `json:"collecting,omitempty"`
}

// Local is a live reference in a frame of a method.
type Local struct {
	Object Address
	Method string
}

// HeapType is the objects of one type.
type HeapType struct {
	// Type is as its ToString spells it. Display is as C# does, or else says which token it has.
	Type    string `json:"type,omitempty"`
	Display string `json:"display"`
	Count   int64  `json:"count"`
	Bytes   int64  `json:"bytes"`
	// Path shows what keeps such objects alive. Only the largest type may have one.
	Path *RootPath `json:"path,omitempty"`
}

// RootPath is a chain of references from outside the heap to an object.
type RootPath struct {
	Root RootKind `json:"root"`
	// Name is that of the static field, or of the method that has the local.
	Name  string     `json:"name,omitempty"`
	Steps []PathStep `json:"steps"`
}

// RootKind says where a path starts.
type RootKind string

// The kinds of root. The runtime also uses handles for the static fields of threads and of generic classes.
const (
	StaticRoot RootKind = "static"
	LocalRoot  RootKind = "local"
	HandleRoot RootKind = "handle"
)

// PathStep is an object on a path.
type PathStep struct {
	Type    string `json:"type,omitempty"`
	Display string `json:"display"`
	// Field holds the next object. An array has none.
	Field string `json:"field,omitempty"`
	// Skipped counts the objects that are left out after this one.
	Skipped int `json:"skipped,omitempty"`
}
