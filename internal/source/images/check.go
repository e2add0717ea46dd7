package images

import (
	"debug/elf"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/binary/elffile"
	"github.com/stackstitch/stackstitch/internal/dotnet/describe"
)

// CutShort is the Reason of an image that is the right build, but not all there.
const CutShort = "it is cut short"

// verdict is a status and the reason for it.
type verdict struct {
	status backtrace.ImageStatus
	reason string
	// consistent is set where something other than the file's size was compared, and agreed.
	consistent bool
}

var (
	verified   = verdict{status: backtrace.Verified}
	consistent = verdict{backtrace.Unverified, "the dump does not identify it, but it agrees with what the runtime recorded", true}
	noEvidence = verdict{status: backtrace.Unverified, reason: "the input has nothing to check it against"}
	badLayout  = verdict{status: backtrace.Mismatch, reason: "its size or layout differs from what the process had mapped"}
)

func mismatch(format string, values ...any) verdict {
	return verdict{status: backtrace.Mismatch, reason: fmt.Sprintf(format, values...)}
}

// check holds a file against what is known of m. The result has no File and no Path.
func (f *Finder) check(m *backtrace.Module, file backtrace.File) backtrace.Image {
	id, v := f.identify(m, file)
	if _, isProgram := m.FileOffset(f.entry); isProgram && v.status != backtrace.Mismatch && v.reason != CutShort {
		v = f.checkBundle(m, file, v)
	} else if v.status == backtrace.Unverified && backtrace.IsAssembly(m.Path) {
		v = f.checkRecords(m, file, v)
	}
	return backtrace.Image{Status: v.status, ID: id, Reason: v.reason, Consistent: v.consistent}
}

func (t target) identify(m *backtrace.Module, file backtrace.File) (id string, v verdict) {
	image, err := elffile.Open(file)
	if err == nil {
		id = image.BuildID()
		return id, t.checkELF(m, image, id, file.Size())
	}
	v = mismatch("it is damaged: %v", err)
	if errors.Is(err, elffile.ErrNotELF) {
		if identity, err := describe.Identify(file); err == nil && len(identity.Sections) > 0 {
			return identity.ID, t.checkAssembly(m, file, identity)
		}
		v = mismatch("it is neither an ELF file nor an assembly")
	}
	if m.ID == "" {
		v.status = backtrace.Missing // processes map data files too
	}
	return "", v
}

func (t target) checkELF(m *backtrace.Module, image *elffile.File, id string, size int64) verdict {
	loads := image.Loads
	cutShort := slices.ContainsFunc(loads, func(s elffile.Segment) bool { return s.FileSize > 0 && s.FileOffset+s.FileSize > size })
	switch {
	case t.arch != "" && image.Arch == "":
		return mismatch("it is not for %s", t.arch)
	case t.arch != "" && image.Arch != t.arch:
		return mismatch("it is for %s, not %s", image.Arch, t.arch)
	case m.ID != "" && id == "":
		return mismatch("it has no build ID, and the process had %s", m.ID)
	case m.ID != "" && !strings.EqualFold(id, m.ID):
		return mismatch("its build ID is %s, and the process had %s", id, m.ID)
	case lacksCode(image, cutShort):
		return verdict{status: backtrace.Missing, reason: "the file of its name has only debug information"}
	case m.ID != "" && cutShort:
		return verdict{status: backtrace.Unverified, reason: CutShort}
	case m.ID != "":
		return verified
	case m.Base == 0 || len(m.Mappings) == 0 || t.pasted:
		return noEvidence
	}

	if loaded := t.loadedELF(m); loaded != nil {
		if loaded.Entry != image.Entry || !slices.Equal(loaded.Loads, loads) {
			return badLayout
		}
	} else if t.hasOnlyCodeMapping(m) {
		if t.pageEnd(loads[0].FileOffset+loads[0].FileSize) != sizeOf(m.Mappings[0]) {
			return badLayout
		}
	} else if slices.ContainsFunc(loads, func(s elffile.Segment) bool {
		return !shows(m, m.Base.Add(int64(s.Start)), s.FileSize, s.FileOffset)
	}) {
		return badLayout
	}
	return verdict{status: backtrace.Unverified, reason: "the dump has no build ID for it, so only its layout was checked"}
}

// lacksCode recognises a separate debug file, which has its image's build ID. objcopy empties its segments;
// eu-strip leaves them pointing past the end of a file that still ends in its section table.
func lacksCode(image *elffile.File, cutShort bool) bool {
	if cutShort {
		sections, err := image.Sections()
		return err == nil && len(sections) > 0
	}
	loads := image.Loads
	return len(loads) == 0 || slices.ContainsFunc(loads, func(s elffile.Segment) bool {
		return s.Flags&(elf.PF_X|elf.PF_W) == elf.PF_X && s.FileSize < s.MemorySize
	})
}

func sonameOf(file backtrace.File) string {
	image, err := elffile.Open(file)
	if err != nil {
		return ""
	}
	return image.SONAME()
}

// hasOnlyCodeMapping reports whether m is known from the dynamic linker's list alone, without its headers.
func (t target) hasOnlyCodeMapping(m *backtrace.Module) bool {
	return t.can.Emulated && m.ID == "" && len(m.Mappings) == 1 && m.Path != backtrace.VDSOPath
}

// completeMappings adds the segments after the first.
func (t target) completeMappings(m *backtrace.Module, found backtrace.Image) {
	if found.Status != backtrace.Unverified {
		return
	}
	image, err := elffile.Open(found.File)
	if err != nil {
		return
	}
	for _, s := range image.Loads {
		slack := int64(s.Start) % t.pageSize
		mapping := mappingOf(m.Base.Add(int64(s.Start)-slack), t.pageEnd(slack+s.FileSize), s.FileOffset-slack)
		if s.FileSize > 0 && mapping.FileOffset >= 0 && mapping.Start >= m.Mappings[len(m.Mappings)-1].End {
			m.Mappings = append(m.Mappings, mapping)
		}
	}
}
