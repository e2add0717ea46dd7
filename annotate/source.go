package annotate

import (
	"iter"
	"path/filepath"
	"strings"

	"github.com/stackstitch/stackstitch/annotate/internal/callstack"
	"github.com/stackstitch/stackstitch/annotate/internal/triage"
	"github.com/stackstitch/stackstitch/annotate/report"
	"github.com/stackstitch/stackstitch/internal/binary/cursor"
	"github.com/stackstitch/stackstitch/internal/dotnet/pdb"
	"github.com/stackstitch/stackstitch/internal/source/filesys"
)

// addSource gives the text of its line to the first of the blamed frames that has one, and to the frame at which
// an exception began, if the stack has left that behind.
func (o *opened) addSource(made *report.Report, fail *triage.Failure, options Options) {
	if o.withoutSource || fail.Thread == callstack.None {
		return
	}
	textOf := func(f *callstack.Frame) string {
		return f.Document.Text(f.Line, sourceFiles(f.File, options.Sources, !o.given.isolated && !o.packed))
	}
	thread := &made.Threads[fail.Thread]
	for _, i := range []int{fail.Blame, fail.Caller} {
		if i == callstack.None {
			continue
		}
		if thread.Frames[i].SourceText = textOf(&fail.Frames[i]); thread.Frames[i].SourceText != "" {
			break
		}
	}
	for e, shown := fail.Shown, thread.Exception; e != nil && shown != nil; e, shown = e.Inner, shown.Inner {
		for i := range e.Frames {
			if &e.Frames[i] == fail.Thrower {
				shown.Frames[i].SourceText = textOf(fail.Thrower)
			}
		}
	}
}

// sourceFiles yields the files that may be the one which was compiled from a path: each end of the path under each
// of the folders, and with atPath the file that is there now.
func sourceFiles(path string, folders []string, atPath bool) iter.Seq[[]byte] {
	const maxDepth = 64
	parts := strings.FieldsFunc(path, func(r rune) bool { return r == '/' || r == '\\' })
	var candidates []string
	for _, folder := range folders {
		for i := max(0, len(parts)-maxDepth); i < len(parts); i++ {
			if end, err := filepath.Localize(strings.Join(parts[i:], "/")); err == nil {
				candidates = append(candidates, filepath.Join(folder, end))
			}
		}
	}
	// A path that starts with two separators names another machine on Windows.
	if atPath && filepath.IsAbs(path) && len(filepath.VolumeName(path)) <= len("C:") {
		candidates = append(candidates, path)
	}
	return func(yield func([]byte) bool) {
		for _, candidate := range candidates {
			if contents := readSource(candidate); contents != nil && !yield(contents) {
				return
			}
		}
	}
}

// readSource returns nil for all but a regular file. The path is an input's, and may name a device or a pipe.
func readSource(path string) []byte {
	file, err := filesys.Open(filesys.Machine, path)
	if err != nil {
		return nil
	}
	defer file.Close()
	if file.Size() == 0 || file.Size() > pdb.MaxSource {
		return nil
	}
	return cursor.At(file, 0).Bytes(int(file.Size()))
}
