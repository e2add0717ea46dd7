package annotate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"

	"github.com/stackstitch/stackstitch/annotate/internal/callstack"
	"github.com/stackstitch/stackstitch/annotate/internal/input"
	"github.com/stackstitch/stackstitch/annotate/internal/pack"
	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/source/fetch"
	"github.com/stackstitch/stackstitch/internal/source/images"
	"github.com/stackstitch/stackstitch/internal/source/live"
	"github.com/stackstitch/stackstitch/internal/source/perfmap"
	"github.com/stackstitch/stackstitch/internal/source/symbols"
)

// opened is a crash, with the sources of each of its processes.
type opened struct {
	crash   backtrace.Crash
	sources map[*backtrace.Process]callstack.Sources
	// lines counts those of the texts so far.
	lines int
	// cutShort names the compressed inputs that end too soon.
	cutShort []string
	// redacted is set when an input is a pack that was redacted for posting.
	redacted bool
	// packed is set when an input is a pack, which opens no file that it was not given.
	packed bool
	// withoutSource keeps the text of source files out of the report, and so out of a pack.
	withoutSource bool
	// client is nil unless the user named a server.
	client *fetch.Client
	// fetcher is the client, or else what stood in its place when a pack was made, or nil.
	fetcher  interface{ Failures() []fetch.Failure }
	files    []openFile
	listings images.Listings
	given    given
	// live is the running process, or nil.
	live *live.Process
}

// openFile is whatever reads files on the report's behalf.
type openFile interface {
	// Err returns a read that failed after the file was opened.
	Err() error
	Close() error
}

func open(ctx context.Context, inputs given, options Options) (*opened, error) {
	if len(inputs.inputs) == 0 && options.PID == 0 {
		return nil, errors.New("no input was given")
	}
	o := &opened{sources: map[*backtrace.Process]callstack.Sources{}, given: inputs, listings: images.Listings{Context: ctx, Progress: options.Progress, Cache: inputs.cache}}
	if err := o.read(ctx, options); err != nil {
		return nil, errors.Join(err, o.close(), o.listings.Close())
	}
	o.files = append(o.files, &o.listings)
	return o, nil
}

func (o *opened) read(ctx context.Context, options Options) error {
	if err := checkPlaces(options); err != nil {
		return err
	}
	perfMap, err := readPerfMap(options.PerfMap)
	if err != nil {
		return err
	}
	if len(options.SymbolServers)+len(options.Debuginfod) > 0 {
		servers := fetch.Options{SymbolServers: options.SymbolServers, Debuginfod: options.Debuginfod, Progress: options.Progress}
		if o.client, err = fetch.New(ctx, servers); err != nil {
			return err
		}
		o.fetcher = o.client
	}
	for _, read := range o.given.inputs {
		in, err := read(ctx, input.Options{Stdin: options.Stdin, Progress: options.Progress, Arch: options.Arch})
		if err != nil {
			return err
		}
		o.files = append(o.files, in)
		if in.CutShort {
			o.cutShort = append(o.cutShort, in.Name)
		}
		crash := in.Crash
		if in.Pack == nil {
			o.findSources(in, options, perfMap)
		} else if crash, err = o.unpack(in, options, perfMap); err != nil {
			return fmt.Errorf("%s: %w", in.Name, err)
		}
		o.lines = countOn(crash, o.lines)
		o.crash.Events = append(o.crash.Events, crash.Events...)
		o.crash.OmittedCrashes += crash.OmittedCrashes
		o.crash.OmittedExceptions += crash.OmittedExceptions
		o.crash.RunTogether = cmp.Or(o.crash.RunTogether, crash.RunTogether)
		if err := o.add(in.Name, crash.Processes); err != nil {
			return err
		}
	}
	return cmp.Or(o.attach(ctx, options, perfMap), o.listings.Err())
}

// countOn renumbers the lines of a crash to follow those of the inputs before it, and returns where they end.
func countOn(crash *backtrace.Crash, earlier int) (end int) {
	const between = 100 // so that no line of one input seems to complete a line of another
	renumber := func(origin *backtrace.Origin) {
		origin.Line += earlier
		end = max(end, origin.Line+between)
	}
	for i := range crash.Events {
		renumber(&crash.Events[i].Origin)
	}
	for _, process := range crash.Processes {
		for _, thread := range process.Threads {
			if thread.Pasted != nil {
				renumber(&thread.Pasted.Origin)
			}
		}
	}
	return max(end, earlier)
}

func (o *opened) findSources(in *input.Input, options Options, perfMap callstack.PerfMap) {
	options.Sysroot, options.Images = cmp.Or(options.Sysroot, in.Sysroot), slices.Concat(options.Images, in.Images)
	for _, process := range in.Crash.Processes {
		finder := o.finder(process, options)
		resolver := symbols.New(finder)
		o.sources[process] = callstack.Sources{Images: finder, Symbols: resolver, Debug: resolver, PerfMap: perfMap}
	}
}

func (o *opened) finder(process *backtrace.Process, options Options) backtrace.Images {
	finder := images.New(process, images.Options{
		Sysroot: options.Sysroot, Paths: options.Images, Held: o.given.images, Isolated: o.given.isolated, Fetch: o.client, Listings: &o.listings,
	})
	o.files = append(o.files, finder)
	return finder
}

// unpack opens no other file unless the options name a place to look, so a pack reads the same on every machine.
func (o *opened) unpack(in *input.Input, options Options, perfMap callstack.PerfMap) (*backtrace.Crash, error) {
	packed, err := pack.Read(in.Pack)
	if err != nil {
		return nil, err
	}
	o.addPack(packed, options, perfMap)
	return &packed.Crash, nil
}

func (o *opened) addPack(packed *pack.Pack, options Options, perfMap callstack.PerfMap) {
	o.cutShort, o.redacted = append(o.cutShort, packed.CutShort...), o.redacted || packed.Redacted
	o.packed = true
	if packed.Fetched && o.fetcher == nil {
		o.fetcher = pastFetches(packed.FetchFailures)
	}
	for i, process := range packed.Crash.Processes {
		sources := packed.Replays[i].Sources()
		if options.Sysroot != "" || len(options.Images)+len(o.given.images) > 0 || o.client != nil {
			sources = packed.Replays[i].Supplemented(func(copied *backtrace.Process) backtrace.Images { return o.finder(copied, options) })
		}
		if perfMap != nil {
			sources.PerfMap = perfMap
		}
		o.sources[process] = sources
	}
}

// pastFetches are the failures that were met when a pack was made.
type pastFetches []fetch.Failure

func (p pastFetches) Failures() []fetch.Failure { return p }

// add keeps the processes in input order, but for a core's, which goes first.
func (o *opened) add(name string, processes []*backtrace.Process) error {
	isCore := func(process *backtrace.Process) bool { return process.Source.Capabilities().WholeProcess }
	switch {
	case !slices.ContainsFunc(processes, isCore):
		o.crash.Processes = append(o.crash.Processes, processes...)
	case slices.ContainsFunc(o.crash.Processes, isCore):
		return fmt.Errorf("%s: is a second core, and a report is of one crash; to compare crashes, use stackstitch group", name)
	default:
		o.crash.Processes = slices.Concat(processes, o.crash.Processes)
	}
	return nil
}

// checkPlaces turns a mistyped folder into an error, where it would otherwise show as missing images.
func checkPlaces(options Options) error {
	if err := images.CheckSysroot(options.Sysroot); err != nil {
		return fmt.Errorf("sysroot: %w", err)
	}
	for _, pattern := range options.InApp {
		if _, err := path.Match(pattern, ""); err != nil {
			return fmt.Errorf("in-app %q: %w", pattern, err)
		}
	}
	for _, path := range options.Images {
		if _, err := os.Stat(path); err != nil {
			return fmt.Errorf("images: %w", err)
		}
	}
	for _, folder := range options.Sources {
		if _, err := os.ReadDir(folder); err != nil {
			return fmt.Errorf("source: %w", err)
		}
	}
	return nil
}

func readPerfMap(path string) (callstack.PerfMap, error) {
	if path == "" {
		return nil, nil
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("perf map: %w", err)
	}
	defer file.Close()
	read, err := perfmap.Read(file)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return read, nil
}

// close returns any read that failed, since the walk took that for something that the input lacks.
func (o *opened) close() error {
	var failures []error
	for _, file := range o.files {
		failures = append(failures, file.Err(), file.Close())
	}
	return errors.Join(failures...)
}
