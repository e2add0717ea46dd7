// Package group sorts many crashes into buckets by their signatures.
package group

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"runtime"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/stackstitch/stackstitch/annotate"
	"github.com/stackstitch/stackstitch/annotate/render"
	"github.com/stackstitch/stackstitch/annotate/report"
	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/text/english"
	"github.com/stackstitch/stackstitch/internal/version"
)

const (
	schema = 1
	// maxParallel bounds the memory and the disk that open cores take, however many processors there are.
	maxParallel = 4
)

// Request says what to group.
type Request struct {
	// Inputs are files, and folders to search recursively.
	Inputs []string
	// Options apply to every input.
	Options annotate.Options
	Format  render.Format
}

type result struct {
	Schema  int       `json:"schema"`
	Tool    string    `json:"tool"`
	Crashes int       `json:"crashes"`
	Buckets []bucket  `json:"buckets"`
	Skipped []skipped `json:"skipped"`
}

// bucket is the crashes that share a signature. Those that have none share a verdict.
type bucket struct {
	Signature string `json:"signature,omitempty"`
	Count     int    `json:"count"`
	// First and Last are when the bucket's crashes happened: by their logs, or else by their files.
	First time.Time `json:"first_seen,omitzero"`
	Last  time.Time `json:"last_seen,omitzero"`
	// Verdict is that of the example.
	Verdict string   `json:"verdict,omitempty"`
	Example string   `json:"example"`
	Files   []string `json:"files"`
}

type skipped struct {
	File   string `json:"file"`
	Reason string `json:"reason"`
}

// outcome is all that is kept of a file's report.
type outcome struct {
	file string
	// others are the other accounts of the same crash.
	others             []string
	signature, verdict string
	source             backtrace.Source
	// pid and thread are the ids of the process and of the thread that crashed, or 0.
	pid, thread int
	// dump is the name of the dump that the file says was written.
	dump        string
	first, last time.Time
	err         error
}

// Run writes the buckets to w, the fullest first. Files that cannot be read are listed; it is an error only if
// none can.
func Run(ctx context.Context, w io.Writer, request Request) error {
	outcomes, err := findFiles(ctx, request.Inputs)
	if err != nil {
		return err
	}
	options := request.Options
	options.Progress = nil // several bars would draw over each other
	batch := annotate.NewBatch(ctx, options)
	defer batch.Close()
	if err := readAll(ctx, outcomes, batch, func(o *outcome) bool { return o.err == nil }); err != nil {
		return err
	}
	files := len(outcomes)
	outcomes = joinAccounts(outcomes)
	if err := readAll(ctx, outcomes, batch, func(o *outcome) bool { return len(o.others) > 0 }); err != nil {
		return err
	}
	r := sortOut(outcomes)
	switch {
	case files == 0:
		return fmt.Errorf("there are no files in %s", strings.Join(request.Inputs, ", "))
	case r.Crashes == 0:
		return fmt.Errorf("no crash was found in %s; %s: %s", english.Count(files, "file"), r.Skipped[0].File, r.Skipped[0].Reason)
	}
	return write(w, r, request)
}

func readAll(ctx context.Context, outcomes []outcome, batch *annotate.Batch, wanted func(*outcome) bool) error {
	var readers errgroup.Group
	readers.SetLimit(min(runtime.GOMAXPROCS(0), maxParallel))
	for i := 0; i < len(outcomes) && ctx.Err() == nil; i++ {
		if o := &outcomes[i]; wanted(o) {
			readers.Go(func() error {
				o.read(batch.Run)
				return nil
			})
		}
	}
	return errors.Join(readers.Wait(), ctx.Err())
}

func (o *outcome) read(run func([]string) (*report.Report, error)) {
	// As a last resort, a bug of ours costs this file and no other.
	defer func() {
		if bug := recover(); bug != nil {
			o.err = fmt.Errorf("stackstitch met a bug of its own (%v); please report it, with this file if you can share it", bug)
		}
	}()
	var made *report.Report
	if made, o.err = run(o.files()); o.err != nil {
		return
	}
	// Copies, so that no part of the input stays in memory.
	o.signature, o.verdict = strings.Clone(made.Signature), strings.Clone(made.Verdict)
	o.pid, o.last, o.first = made.PID, made.Time, cmp.Or(made.FirstTime, made.Time)
	if i := slices.IndexFunc(made.Threads, func(t report.Thread) bool { return t.Crashed }); i >= 0 {
		o.thread = made.Threads[i].ID
	}
	if made.Dump != "" {
		o.dump = strings.Clone(path.Base(made.Dump))
	}
	if len(made.Sources) > 0 {
		o.source = made.Sources[0]
	}
	if info, err := os.Stat(o.file); err == nil && o.last.IsZero() {
		o.first, o.last = info.ModTime(), info.ModTime()
	}
}

func (o *outcome) files() []string { return append([]string{o.file}, o.others...) }

func (o *outcome) isCore() bool { return o.source.Capabilities().WholeProcess }

func sortOut(outcomes []outcome) *result {
	r := &result{Schema: schema, Tool: version.Tool, Skipped: []skipped{}}
	type key struct{ signature, verdict string }
	members := map[key][]outcome{}
	for _, o := range outcomes {
		if o.err != nil {
			r.Skipped = append(r.Skipped, skipped{o.file, strings.TrimPrefix(o.err.Error(), o.file+": ")})
			continue
		}
		k := key{signature: o.signature}
		if o.signature == "" {
			k.verdict = o.verdict
		}
		members[k] = append(members[k], o)
		r.Crashes++
	}
	for _, crashes := range members {
		example := crashes[max(slices.IndexFunc(crashes, func(o outcome) bool { return o.isCore() }), 0)]
		b := bucket{Signature: example.signature, Count: len(crashes), Verdict: example.verdict, Example: example.file}
		for _, o := range crashes {
			b.Files = append(b.Files, o.files()...)
			if b.First.IsZero() || !o.first.IsZero() && o.first.Before(b.First) {
				b.First = o.first.UTC().Truncate(time.Second)
			}
			if o.last.After(b.Last) {
				b.Last = o.last.UTC().Truncate(time.Second)
			}
		}
		r.Buckets = append(r.Buckets, b)
	}
	slices.SortFunc(r.Buckets, func(a, b bucket) int { return cmp.Or(b.Count-a.Count, cmp.Compare(a.Example, b.Example)) })
	return r
}
