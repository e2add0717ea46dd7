package inspect

import (
	"cmp"
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/cmd/stackstitch/internal/subject"
	"github.com/stackstitch/stackstitch/dwarfcfi"
	"github.com/stackstitch/stackstitch/internal/binary/elffile"
	"github.com/stackstitch/stackstitch/internal/dotnet/describe"
	"github.com/stackstitch/stackstitch/internal/text/cxxname"
)

// These bound what is listed for one function.
const (
	maxEntries  = 4096
	maxProblems = 16
)

type elfImage struct {
	Kind          string         `json:"kind"`
	Arch          backtrace.Arch `json:"arch,omitempty"`
	BuildID       string         `json:"build_id,omitempty"`
	SONAME        string         `json:"soname,omitempty"`
	DebugLink     string         `json:"debug_link,omitempty"`
	HasDebugFile  bool           `json:"debug_file_found"`
	Stripped      bool           `json:"stripped"`
	Symbols       int            `json:"function_symbols"`
	UnwindTables  []string       `json:"unwind_tables,omitempty"`
	UnwindEntries int            `json:"unwind_entries"`
	Problems      []string       `json:"problems,omitempty"`
}

// function is native code with the unwind entries that cover it. Addresses are as the linker gave them.
type function struct {
	Name    string                      `json:"name,omitempty"`
	Symbol  string                      `json:"symbol,omitempty"`
	Address backtrace.Address           `json:"address"`
	Size    backtrace.Offset            `json:"size"`
	Entries []entry                     `json:"unwind_entries,omitempty"`
	Method  *describe.MethodDescription `json:"method,omitempty"`
	// Problems says why some or all of the code has no entry, or an entry lacks rows.
	Problems []string `json:"problems,omitempty"`

	start backtrace.Offset
}

// entry is an FDE or an EHABI entry, cut to its function. Offsets count from the start of the function.
type entry struct {
	Table string `json:"table"`
	describe.CodeRange
	SignalFrame bool `json:"signal_frame,omitempty"`
	// Shared says that the entry starts before the function.
	Shared bool              `json:"shared,omitempty"`
	LSDA   backtrace.Address `json:"lsda,omitempty"`
	Rows   []row             `json:"rows,omitempty"`
}

type row struct {
	Offset backtrace.Offset `json:"offset"`
	CFA    string           `json:"cfa"`
	Rules  []string         `json:"rules,omitempty"`
}

// native is an ELF image that is being inspected.
type native struct {
	file    *elffile.File
	table   *dwarfcfi.Table
	symbols []elffile.Function
	aot     *describe.ImageDescription // or nil
}

func inspectELF(s *subject.Image, r *result, file *elffile.File, q query) error {
	kind, isImage := map[elf.Type]string{elf.ET_EXEC: "program", elf.ET_DYN: "library"}[file.Type]
	if file.Type == elf.ET_CORE {
		return errors.New("this is a core dump, not an image: leave out \"inspect\" for its report")
	} else if !isImage {
		return fmt.Errorf("an ELF file of type %v is no program or library", file.Type)
	}
	if _, interpreted := file.Segment(elf.PT_INTERP); interpreted && file.SONAME() == "" {
		kind = "program"
	}
	r.ELF = &elfImage{Kind: kind, Arch: file.Arch, BuildID: file.BuildID(), SONAME: file.SONAME(), Stripped: file.Symtab() == nil}
	debug := s.DebugFile(file)
	r.ELF.DebugLink = file.DebugFile().Name
	r.ELF.HasDebugFile = debug != nil && r.ELF.Stripped

	n := &native{file: file, symbols: file.Functions()}
	if r.ELF.HasDebugFile {
		if debugFile, err := elffile.Open(debug); err == nil && debugFile.Symtab() != nil {
			n.symbols = debugFile.Functions()
		}
	}
	var err error
	if n.table, err = dwarfcfi.Open(s.File, func() io.ReaderAt { return debug }); err != nil {
		return err
	}
	n.aot, _ = describe.Describe(s.File, nil) // most images are not NativeAOT
	r.Managed = n.aot
	n.count(r.ELF)

	switch {
	case q.text == "":
		return nil
	case q.isAddress:
		err = n.functionAt(r, q.address)
	default:
		r.Functions, err = n.functionsMatching(q, r.ELF)
	}
	for _, f := range r.Functions {
		n.decode(f)
	}
	return err
}

func (n *native) count(image *elfImage) {
	image.Symbols = len(n.symbols)
	for _, name := range []string{".eh_frame", ".debug_frame", ".ARM.exidx"} {
		if n.file.Section(name) != nil {
			image.UnwindTables = append(image.UnwindTables, name)
		}
	}
	for _, err := range n.table.Entries() {
		if err == nil {
			image.UnwindEntries++
		} else if len(image.Problems) == 0 {
			image.Problems = append(image.Problems, err.Error())
		}
	}
}

func (n *native) newFunction(start, end backtrace.Offset, symbol string) *function {
	name, parameters := cxxname.Demangle(symbol)
	return &function{Name: name + parameters, Symbol: symbol, Address: n.addressOf(start), Size: end - start, start: start}
}

func (n *native) addressOf(offset backtrace.Offset) backtrace.Address {
	return n.file.LinkBase + backtrace.Address(offset)
}

// methodOf returns the NativeAOT method that an entry belongs to, or nil.
func (n *native) methodOf(e *dwarfcfi.Entry) *describe.MethodDescription {
	if n.aot == nil || e == nil || e.LSDA == 0 {
		return nil
	}
	method, _ := n.aot.NativeAOTMethod(e.Start, e.LSDA) // C++ has such data too
	return method
}

// functionAt takes a link-time address or, below the image's first, an offset from that.
func (n *native) functionAt(r *result, at backtrace.Offset) error {
	if backtrace.Address(at) >= n.file.LinkBase {
		at = n.file.OffsetOf(uint64(at))
	}
	if n.file.Arch == backtrace.ARM {
		at &^= 1
	}
	found, err := n.table.Find(at)
	inside := at
	if method := n.methodOf(found); method != nil {
		inside = method.RVA // the address may be in a funclet
	}
	var f *function
	if i := slices.IndexFunc(n.symbols, func(s elffile.Function) bool { return s.Start == inside || s.Start < inside && inside < s.End }); i >= 0 {
		f = n.newFunction(n.symbols[i].Start, n.symbols[i].End, n.symbols[i].Name)
	} else if err == nil {
		f = n.newFunction(min(found.Start, inside), found.End, "")
	} else {
		return fmt.Errorf("%v is in no function that has a symbol, and %w (an address counts from the image's base)", n.addressOf(at), err)
	}
	r.Functions, r.At = []*function{f}, new(at-f.start)
	return nil
}

func (n *native) functionsMatching(q query, image *elfImage) ([]*function, error) {
	var all []candidate[*function]
	for _, symbol := range n.symbols {
		f := n.newFunction(symbol.Start, symbol.End, symbol.Name)
		all = append(all, candidate[*function]{f, append(spellings(f.Name, ""), f.Symbol), f.Address})
	}
	if n.aot != nil {
		for e := range n.table.Entries() {
			if method := n.methodOf(e); method != nil && method.RVA == e.Start && method.Name != "" {
				f := n.newFunction(e.Start, e.End, "")
				all = append(all, candidate[*function]{f, spellings(method.Name, method.Function), f.Address})
			}
		}
	}
	seen := map[backtrace.Address]bool{}
	chosen := slices.DeleteFunc(choose(q.text, all), func(c candidate[*function]) bool {
		alias := seen[c.address]
		seen[c.address] = true
		return alias
	})
	why := "an inlined one has no code of its own"
	if image.Stripped && !image.HasDebugFile {
		why = "the image is stripped, so give an address, or its debug file with --images"
	}
	return settle(q, chosen, all, "function", why)
}

// decode finds the entries of a function, and the tables of a NativeAOT method.
func (n *native) decode(f *function) {
	first, _ := n.table.Find(f.start)
	if f.Method = n.methodOf(first); f.Method != nil {
		f.Method.Decode()
		f.Name = cmp.Or(f.Method.Name, f.Name)
		if f.Method.GC != nil && f.Method.RVA == f.start {
			f.Size = f.Method.GC.CodeLength // with the funclets
		}
	}
	if f.Size == 0 && first != nil {
		f.Size = first.End - f.start
	}
	for at, end := f.start, f.start+max(f.Size, 1); at < end; {
		if len(f.Entries) >= maxEntries || len(f.Problems) >= maxProblems {
			f.Problems = append(f.Problems, fmt.Sprintf("the rest is over the limit of %d unwind entries or %d problems", maxEntries, maxProblems))
			return
		}
		found, err := n.table.Find(at)
		if err != nil {
			next := n.nextEntry(at, end)
			f.Problems = append(f.Problems, fmt.Sprintf("from offset %v to %v: %v", at-f.start, next-f.start, err))
			at = next
			continue
		}
		n.addEntry(f, found, at, min(found.End, end))
		at = max(found.End, at+1)
	}
}

// nextEntry returns where the first entry after at starts, or else end.
func (n *native) nextEntry(at, end backtrace.Offset) backtrace.Offset {
	for e, err := range n.table.Entries() {
		if err == nil && !e.CantUnwind && e.Start > at {
			end = min(end, e.Start)
		}
	}
	return end
}

func (n *native) addEntry(f *function, found *dwarfcfi.Entry, from, to backtrace.Offset) {
	e := entry{
		Table: "cfi", CodeRange: describe.CodeRange{Start: from - f.start, End: to - f.start},
		SignalFrame: found.SignalFrame, Shared: found.Start < f.start,
	}
	if found.EHABI {
		e.Table = "ehabi"
	}
	if found.LSDA != 0 {
		e.LSDA = n.addressOf(found.LSDA)
	}
	rows, err := found.Rows()
	if err != nil {
		f.Problems = append(f.Problems, err.Error())
	}
	for _, r := range rows {
		// Rows may differ only in what is not shown, such as the size of pushed arguments.
		last := len(e.Rows) - 1
		if r.End > from && r.Start < to && (last < 0 || e.Rows[last].CFA != r.CFA || !slices.Equal(e.Rows[last].Rules, r.Rules)) {
			e.Rows = append(e.Rows, row{max(r.Start, from) - f.start, r.CFA, r.Rules})
		}
	}
	f.Entries = append(f.Entries, e)
}
