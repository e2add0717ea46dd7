package annotate

import (
	"cmp"
	"context"
	"errors"

	"github.com/stackstitch/stackstitch/annotate/internal/callstack"
	"github.com/stackstitch/stackstitch/annotate/internal/pack"
	"github.com/stackstitch/stackstitch/annotate/internal/redact"
	"github.com/stackstitch/stackstitch/annotate/report"
	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/text/mask"
)

// Pack writes to path a small zip file from which Run makes the same report on any machine, redacted for posting.
// It holds the parts of memory and of the images that the report read, and no text of the process that the report does
// not need. It serves for every thread and for live references, so Options.Thread and Options.GC are ignored.
// It is no more readable than its inputs, and replaces only an earlier pack or an empty file.
func Pack(ctx context.Context, inputs []string, options Options, path string) error {
	return redact.Error(writePack(ctx, inputs, options, path), options.masking(mask.Credentials))
}

func writePack(ctx context.Context, inputs []string, options Options, path string) error {
	to := destination{path, filesOf(inputs, options), options.Images}
	if _, err := to.check(); err != nil {
		return err
	}
	data, err := makePack(ctx, atPaths(inputs), options)
	if err != nil {
		return err
	}
	return to.write(data)
}

func makePack(ctx context.Context, inputs given, options Options) ([]byte, error) {
	crash, err := open(ctx, inputs, options)
	if err != nil {
		return nil, err
	}
	data, err := crash.pack(ctx, options)
	return data, cmp.Or(errors.Join(err, crash.close()), ctx.Err())
}

func (o *opened) pack(ctx context.Context, options Options) ([]byte, error) {
	var recorder pack.Recorder
	o.withoutSource = !options.Values
	for _, process := range o.crash.Processes {
		o.sources[process] = recorder.Record(process, o.sources[process])
	}
	everything := Options{Sources: options.Sources, GC: true, Heap: options.Heap, Values: options.Values, NoRedact: options.NoRedact}
	made, err := o.report(ctx, everything)
	if err = cmp.Or(err, o.resume()); err != nil {
		return nil, err
	}
	circumstances := pack.Circumstances{Redacted: !options.NoRedact, CutShort: o.cutShort}
	if o.fetcher != nil {
		circumstances.Fetched, circumstances.FetchFailures = true, o.fetcher.Failures()
	}
	return recorder.Finish(pack.Result{Report: made, Crash: &o.crash, Circumstances: circumstances, Replay: func(packed *pack.Pack) (*report.Report, error) {
		replayed := opened{withoutSource: o.withoutSource, crash: packed.Crash, sources: map[*backtrace.Process]callstack.Sources{}}
		replayed.addPack(packed, Options{}, nil)
		made, err := replayed.report(ctx, everything)
		return made, errors.Join(err, ctx.Err())
	}})
}
