package clr

import (
	"bytes"
	"fmt"
	"path"
	"strconv"
	"strings"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/binary/elffile"
)

// Version identifies a build of the runtime.
type Version struct {
	// Major is 3 for .NET Core 3.1, and 0 when unknown.
	Major int
	// Text is the release, such as "8.0.6" or "3.1". It is empty when only Major could be told, from the records.
	Text string
	// Commit is the library's source. It is empty when the dump lacks the string that holds it; Text is then
	// taken from the name of the runtime's folder.
	Commit string
}

const (
	versionMark = "@(#)Version "
	// maxVersionText bounds the string that starts with the mark.
	maxVersionText = 128
)

func (r *Runtime) findVersion() Version {
	v := parseVersion(r.versionString())
	folder := folderVersion(r.host.Module.Path)
	// A build made outside the official ones may carry a dummy number, and 3.1's does not tell its patch.
	if v.Major == 0 || v.Major == 3 && folder.Major == 3 {
		v.Major, v.Text = folder.Major, folder.Text
	}
	return v
}

// versionString searches the initialised data from both ends, since linkers put the string near one of them.
func (r *Runtime) versionString() string {
	var spans []backtrace.Range
	if file := r.image.file; file != nil {
		if data := file.Section(".data"); data != nil {
			start := r.image.address(data.Start)
			spans = append(spans, backtrace.Range{Start: start, End: start.Add(min(data.Size, maxDataScan))})
		}
	}
	if spans == nil {
		for _, s := range r.image.data {
			spans = append(spans, backtrace.Range{Start: s.Start, End: s.initialised})
		}
	}
	buffer := make([]byte, elffile.SmallestPage+maxVersionText)
	for _, span := range spans {
		if span.Start >= span.End {
			continue
		}
		first := span.Start / elffile.SmallestPage
		pages := (span.End-1)/elffile.SmallestPage - first + 1
		for i := range pages {
			page := first + i/2
			if i%2 == 1 {
				page = first + pages - 1 - i/2
			}
			data := buffer[:r.image.Read(max(page*elffile.SmallestPage, span.Start), buffer)]
			if _, rest, found := bytes.Cut(data, []byte(versionMark)); found {
				if text, _, whole := bytes.Cut(rest[:min(len(rest), maxVersionText)], []byte{0}); whole {
					return string(text)
				}
			}
		}
	}
	return ""
}

// parseVersion reads "8.0.624.26715 @Commit: 3b8b…", whose third number is the patch and then the year.
func parseVersion(text string) (v Version) {
	number, commit, _ := strings.Cut(text, " @Commit: ")
	if commit, _, _ = strings.Cut(commit, " "); strings.Trim(commit, "0123456789abcdef") == "" {
		v.Commit = commit
	}
	var major, minor, build, revision uint16
	if _, err := fmt.Sscanf(number, "%d.%d.%d.%d", &major, &minor, &build, &revision); err != nil {
		return v
	}
	const dummy = 42
	switch {
	case major == 4 && minor == 700:
		v.Major, v.Text = 3, "3.1"
	case major == 4:
		v.Major, v.Text = 2, "2"
	case major != dummy && major > 4:
		v.Major, v.Text = int(major), fmt.Sprintf("%d.%d.%d", major, minor, build/100)
	}
	return v
}

// folderVersion reads the version in the path of a shared framework.
func folderVersion(library string) Version {
	folder := path.Dir(library)
	if path.Base(path.Dir(folder)) != "Microsoft.NETCore.App" {
		return Version{}
	}
	major, text := productVersion(path.Base(folder))
	return Version{Major: major, Text: text}
}

// productVersion reads "11.0.2", and returns zeros for anything else.
func productVersion(text string) (major int, same string) {
	first, _, _ := strings.Cut(text, ".")
	n, err := strconv.ParseUint(first, 10, 8)
	if err != nil || len(text) > maxVersionText || strings.ContainsFunc(text, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return 0, ""
	}
	return int(n), text
}

// inferMajor returns the version whose layout the records fit, or 0. .NET 5 passes for 6, which it is like.
func (r *Runtime) inferMajor() int {
	for _, major := range []int{10, 9, 8, 7, 6, 3} {
		if r.adopt(major); r.fitsLayout() {
			return major
		}
	}
	r.layout, r.table = layout{}, dacTable{}
	return 0
}

// fitsLayout reports whether the fields that tell versions apart are exactly where the layout has them.
func (r *Runtime) fitsLayout() bool {
	if r.table.codeRoot == 0 {
		return false
	}
	// The root of a list points at a section, which begins with its bounds. A level of the tree begins with nulls.
	first := r.peek(r.table.codeRoot, 0)
	if start := r.peek(first, 0); (start != 0 && start < r.peek(first, r.word)) == (r.major >= firstRangeMap) {
		return false
	}
	list, err := r.readThreads()
	if err != nil || !list.idFound || list.shift != 0 {
		return false
	}
	// .NET 10 has smaller locks than 9, and so a shorter ThreadStore.
	return max(list.head-r.layout["ThreadStore.FirstThreadLink"], r.layout["ThreadStore.FirstThreadLink"]-list.head) <= 2*r.word
}
