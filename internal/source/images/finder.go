// Package images finds the files that a crashed process had loaded, and checks that they are the same builds.
package images

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"sync"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/dotnet/clr"
	"github.com/stackstitch/stackstitch/internal/memo"
	"github.com/stackstitch/stackstitch/internal/source/fetch"
	"github.com/stackstitch/stackstitch/internal/source/filesys"
)

// Options says where to look.
type Options struct {
	// Sysroot is a folder, an archive or a saved image that stands for the target's root. With one, this machine's own
	// files are not used.
	Sysroot string
	// Paths are files, and folders and archives to search recursively.
	Paths []string
	// Held are the caller's file systems. Each is a root, and is searched as Paths are. Nothing of them is written to disk.
	Held []fs.FS
	// Isolated keeps this machine's own files from being used, though there is no Sysroot.
	Isolated bool
	// Fetch is asked for what is not found here. It may be nil.
	Fetch *fetch.Client
	// Listings lets finders search each folder once between them, since a log may tell of thousands of
	// processes. The caller closes it. It may be nil.
	Listings *Listings
}

// Finder implements backtrace.Images for one process.
type Finder struct {
	options Options
	target
	modules []*backtrace.Module

	listings *Listings
	places   *places
	cache    *Cache
	// own stands in for Listings that the options lack, and ownFiles for a Cache.
	own          Listings
	ownFiles     Cache
	runtime      func() *clr.Runtime
	runtimeFiles func() *runtimeFiles
	predatesDump func() bool
	images       memo.Map[*backtrace.Module, backtrace.Image]
	companions   memo.Map[companionKey, backtrace.File]
}

// New returns a finder, which opens files when they are first asked for. The exception is a qemu-user core:
// the Mappings that it lacks are filled in from the images now, so call New before sharing process.
func New(process *backtrace.Process, options Options) *Finder {
	f := &Finder{options: options, target: targetOf(process), modules: process.Modules}
	listings := cmp.Or(options.Listings, &f.own)
	f.listings, f.cache = listings.shared(process, options), cmp.Or(listings.Cache, &f.ownFiles)
	f.places, f.runtimeFiles = f.listings.of(process, options), sync.OnceValue(f.findRuntimeFiles)
	f.runtime, f.predatesDump = sync.OnceValue(f.attach), sync.OnceValue(f.hasOldCLibrary)
	for _, m := range process.Modules {
		if f.hasOnlyCodeMapping(m) {
			f.completeMappings(m, f.Image(m))
		}
	}
	return f
}

// Image implements backtrace.Images.
func (f *Finder) Image(m *backtrace.Module) backtrace.Image {
	return f.images.Get(m, func() backtrace.Image {
		if m.Path == backtrace.VDSOPath {
			return f.vdso(m)
		}
		image := f.search(m)
		if image.File == nil {
			image = f.fromRuntime(m, image)
		}
		if image.File == nil {
			image = f.fetchImage(m, image)
		}
		if image.File == nil {
			image.File = f.partsInDump(m)
		}
		return image
	})
}

func (f *Finder) vdso(m *backtrace.Module) backtrace.Image {
	if parts := f.partsInDump(m); parts != nil {
		return backtrace.Image{File: parts, Status: backtrace.Verified, ID: m.ID}
	}
	return backtrace.Image{Status: backtrace.Missing, Reason: "it is part of the kernel, and the input does not hold it"}
}

// search returns the first file that is verified, or else the likeliest that may be right, or else why there is none.
func (f *Finder) search(m *backtrace.Module) backtrace.Image {
	var best *file
	var likeliest candidate
	var refusal backtrace.Image
	image, rivals := backtrace.Image{}, false
	for c := range f.candidates(m) {
		opened, err := f.cache.open(c.location)
		if err != nil {
			if !filesys.IsAbsent(err) && !c.otherName {
				refusal = cmp.Or(refusal, backtrace.Image{Status: backtrace.Missing, Path: c.path(), Reason: err.Error()})
			}
			continue
		}
		found := f.judge(m, c, opened)
		switch {
		case found.Status == backtrace.Verified, found.Consistent && c.likeness == atItsPath:
			best.close()
			found.File = f.cache.keep(opened)
			return found
		case found.Status != backtrace.Unverified:
			if found.Reason != "" && refusal.Status != backtrace.Mismatch {
				refusal = found
			}
		case best == nil || c.likeness > likeliest.likeness:
			best, opened = opened, best
			image, likeliest, rivals = found, c, false
		case c.likeness == likeliest.likeness && found.ID != image.ID:
			rivals = true
		}
		opened.close()
	}
	switch {
	case best == nil:
		return cmp.Or(refusal, backtrace.Image{Status: backtrace.Missing, Reason: f.whyMissing(m)})
	case rivals && f.pasted:
		best.close()
		return backtrace.Image{Status: backtrace.Missing, Reason: "several different files have its name, and the input does not say which it was"}
	case rivals:
		image.Reason += ", and another file of this name fits as well"
	}
	image.File = f.cache.keep(best)
	return image
}

// judge adds to the check of a file what its place implies. A file that is simply another one gets no Reason.
func (f *Finder) judge(m *backtrace.Module, c candidate, opened *file) backtrace.Image {
	image := f.check(m, opened)
	image.Path = c.path()
	switch {
	case image.Status == backtrace.Verified:
	case c.otherName && sonameOf(opened) != m.Name():
		return backtrace.Image{Status: backtrace.Missing}
	case image.Status == backtrace.Unverified && c.likeness == onHost && m.Deleted && (!image.Consistent || !isFramework(m, opened)):
		image = backtrace.Image{Status: backtrace.Missing, Path: c.path(), Reason: "it was replaced while the process ran, and nothing shows that the new file is the same"}
	case image.Status == backtrace.Unverified && image.Reason != CutShort && f.isRebuilt(m, c, opened):
		image.Status, image.Reason, image.Consistent = rebuilt.status, rebuilt.reason, false
	}
	return image
}

func (f *Finder) whyMissing(m *backtrace.Module) string {
	var places []string
	switch {
	case f.options.Sysroot != "":
		places = append(places, "in the sysroot")
	case f.mayUseHost(m.ID):
		places = append(places, "on this machine")
	}
	if len(f.options.Paths)+len(f.options.Held) > 0 {
		places = append(places, "among the images given")
	}
	if len(places) == 0 && f.options.Isolated {
		return "no images were given"
	} else if len(places) == 0 {
		return "the input does not identify it, so no file of this machine can stand in for it"
	}
	reason := "it was not found " + strings.Join(places, " or ")
	if f.places.given().stopped() || f.places.inArchives().stopped() {
		reason += fmt.Sprintf(", where the search stopped at the limit of %d entries", maxIndexEntries)
	}
	if err := f.places.inArchives().unread; err != nil {
		reason += ", but " + err.Error()
	}
	return reason
}

// fetchImage returns the servers' copy of m, or else the outcome so far with the servers' answers.
func (f *Finder) fetchImage(m *backtrace.Module, outcome backtrace.Image) backtrace.Image {
	if f.options.Fetch == nil {
		return outcome
	}
	if m.ID == "" {
		outcome.Reason += "; it cannot be fetched, because the input lacks its identity"
		return outcome
	}
	want := fetch.Request{Kind: fetch.ELFImage, Name: m.Name(), ID: m.ID}
	if backtrace.IsAssembly(want.Name) {
		want.Kind = fetch.Assembly
	}
	fetched, err := f.fetch(want, func(opened *file) error {
		if image := f.check(m, opened); image.Status != backtrace.Verified {
			return errors.New(image.Reason)
		}
		return nil
	})
	if err != nil {
		outcome.Reason += fmt.Sprintf("; it could not be fetched (%v)", err)
		return outcome
	}
	return backtrace.Image{File: f.cache.keep(fetched), Status: backtrace.Verified, Path: fetched.path(), ID: m.ID}
}

func (f *Finder) fetch(want fetch.Request, accept func(*file) error) (*file, error) {
	path, err := f.options.Fetch.Fetch(want, func(path string) error {
		opened, err := f.openIf(location{machine, path}, accept)
		opened.close()
		return err
	})
	if err != nil {
		return nil, err
	}
	return f.cache.open(location{machine, path})
}

// Err returns a failure to read one of the files that were handed out, such as one that shrank meanwhile.
func (f *Finder) Err() error { return cmp.Or(f.ownFiles.err(), f.own.Err()) }

// Close closes the files that were handed out.
func (f *Finder) Close() error {
	f.ownFiles.Empty()
	return f.own.Close()
}
