package pack

import (
	"archive/zip"
	"bytes"
	_ "embed"
	"fmt"
	"hash/maphash"
	"io"
	"slices"
	"time"

	"github.com/klauspost/compress/flate"

	"github.com/stackstitch/stackstitch/annotate/internal/callstack"
	"github.com/stackstitch/stackstitch/annotate/internal/redact"
	"github.com/stackstitch/stackstitch/annotate/render"
	"github.com/stackstitch/stackstitch/annotate/report"
	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/text/escape"
	"github.com/stackstitch/stackstitch/internal/text/mask"
)

const (
	readmeEntry = "README.txt"
	reportEntry = "report.json"
	indexEntry  = "pack.json"
)

//go:embed README.txt
var readme []byte

// Result is what a Recorder needs to finish.
type Result struct {
	// Report was made from the recorded sources, and is not redacted.
	Report *report.Report
	Crash  *backtrace.Crash
	Circumstances
	// Replay makes the report of a pack, as Report was made.
	Replay func(*Pack) (*report.Report, error)
}

// Finish returns the pack. The same crash and report give the same bytes.
func (r *Recorder) Finish(result Result) ([]byte, error) {
	var data bytes.Buffer
	zipped := zip.NewWriter(&data)
	zipped.RegisterCompressor(zip.Deflate, func(w io.Writer) (io.WriteCloser, error) { return flate.NewWriter(w, flate.DefaultCompression) })
	if err := addEntry(zipped, readmeEntry, readme); err != nil {
		return nil, err
	}
	reportFile, err := createEntry(zipped, reportEntry)
	if err != nil {
		return nil, err
	}
	d := r.draft(result)
	if result.Redacted {
		err = d.redact(result, reportFile)
	} else {
		err = writeReport(reportFile, result.Report)
	}
	if err != nil {
		return nil, err
	}
	if err := d.write(zipped); err != nil {
		return nil, err
	}
	if _, err := Read(bytes.NewReader(data.Bytes())); err != nil {
		return nil, fmt.Errorf("this crash makes a pack that could not be opened: %w", err)
	}
	return data.Bytes(), nil
}

func writeReport(w io.Writer, made *report.Report) error {
	return render.Write(w, made, render.Options{Format: render.JSON})
}

// redact masks the draft's text, and writes the report that it then gives. It leaves out whatever else may be
// private and makes no difference to that report.
func (d *draft) redact(result Result, reportFile io.Writer) error {
	masker := redact.NewMasker(mask.Posting, result.Report.Command)
	users, recursions := usersIn(redact.Texts(result.Report)), recursionsOf(result.Report)
	d.maskText(masker)
	// frames counts those of the last report, which is done with when the next is made.
	frames, replayPack := countFrames(result.Report), result.Replay

	var digest maphash.Hash
	// replay returns the digest of the draft's report, as it is without some of the memory.
	replay := func(without []backtrace.Range, w io.Writer) (*report.Report, uint64, error) {
		pack, err := d.open(without)
		if err != nil {
			return nil, 0, err
		}
		callstack.Reclaim(frames)
		made, err := replayPack(pack)
		if err != nil {
			return nil, 0, err
		}
		frames = countFrames(made)
		made = redact.Report(made, mask.Posting)
		digest.Reset()
		err = writeReport(io.MultiWriter(w, &digest), made)
		return made, digest.Sum64(), err
	}
	narrow := func(omissions []omission, without []backtrace.Range, want uint64) ([]omission, error) {
		s := search{isUnchanged: func() (bool, error) {
			_, got, err := replay(without, io.Discard)
			return got == want, err
		}}
		err := s.omit(omissions, false)
		return s.made, err
	}

	shown, whole, err := replay(nil, reportFile)
	if err != nil {
		return err
	}
	omissions := d.omissions(shown, masker, users)
	// A deep stack takes long to replay, so what its top needs is found without the rest.
	if len(recursions) > 0 {
		_, top, err := replay(recursions, io.Discard)
		if err != nil {
			return err
		}
		if omissions, err = narrow(omissions, recursions, top); err != nil {
			return err
		}
		set(omissions, false)
	}
	_, err = narrow(omissions, nil, whole)
	return err
}

func countFrames(made *report.Report) (count int) {
	for i := range made.Threads {
		count += len(made.Threads[i].Frames)
	}
	return count
}

func (d *draft) omissions(made *report.Report, masker *redact.Masker, users []string) []omission {
	shown, numbers := textOf(made), numbersOf(made)
	all := slices.Concat(d.textOmissions(shown, masker), d.numberOmissions())
	for _, c := range d.contents {
		finder := byteFinder{content: c, shown: shown, masker: masker, shownNumbers: numbers}
		all = append(all, finder.find(users)...)
	}
	return all
}

// numbersOf returns the program counters and the references that a report shows, without a Thumb bit.
func numbersOf(made *report.Report) map[address]bool {
	numbers := map[address]bool{}
	for _, thread := range made.Threads {
		for i := range thread.Frames {
			if pc := thread.Frames[i].PC; pc != nil {
				numbers[*pc&^1] = true
			}
			for _, ref := range thread.Frames[i].GCRefs {
				if ref.Value != nil {
					numbers[*ref.Value&^1] = true
				}
			}
		}
	}
	return numbers
}

// recursionsOf returns the stack that deep threads take beyond their first frames.
func recursionsOf(made *report.Report) []backtrace.Range {
	const top, deep = 200, 5000
	var ranges []backtrace.Range
	for _, thread := range made.Threads {
		if frames := thread.Frames; len(frames) > deep && frames[top].SP != nil && frames[len(frames)-top].SP != nil {
			ranges = append(ranges, backtrace.Range{Start: *frames[top].SP, End: *frames[len(frames)-top].SP})
		}
	}
	return ranges
}

// write adds the index and the bytes, and ends the file.
func (d *draft) write(zipped *zip.Writer) error {
	index, err := escape.JSON(d.index, "")
	if err != nil {
		return err
	}
	if err := addEntry(zipped, indexEntry, index); err != nil {
		return err
	}
	for i, c := range d.contents {
		if err := addEntry(zipped, entryName(i), c.runs.encode()); err != nil {
			return err
		}
	}
	return zipped.Close()
}

func createEntry(zipped *zip.Writer, name string) (io.Writer, error) {
	return zipped.CreateHeader(&zip.FileHeader{Name: name, Method: zip.Deflate, Modified: time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)})
}

func addEntry(zipped *zip.Writer, name string, data []byte) error {
	file, err := createEntry(zipped, name)
	if err == nil {
		_, err = file.Write(data)
	}
	return err
}
