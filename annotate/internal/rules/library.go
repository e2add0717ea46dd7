package rules

import (
	"strings"

	"github.com/stackstitch/stackstitch/annotate/report"
)

// missingLibrary finds a native library that could not be loaded.
func missingLibrary(c *crash) []finding {
	line := c.said("DllNotFoundException", "Unable to load shared library", "Unable to load DLL", "error while loading shared libraries", "symbol lookup error")
	if line == "" {
		return nil
	}
	// A program may probe for a library, log the failure and die later of something else.
	fatal := !c.faulted && (c.exceptionIsCause() || !c.isExplained())
	library := "A native library"
	if name, _, found := strings.Cut(after(line, "library '", "DLL '"), "'"); found {
		library = "The native library " + shortened(name)
	}
	return c.cause(report.MissingLibrary, likelyIf(fatal), "%s could not be loaded. Often the file is there, and one that it depends on is not.", library).
		next("Run ldd on it, on the machine that failed. Check too that it was built for that processor and C library.").
		titled("A native library could not be loaded", "").alone()
}

// nativeLibraryFault says whose code faulted, when that is not .NET's.
func nativeLibraryFault(c *crash) []finding {
	if !c.faulted || c.blame == none || c.runtime == nil || !c.has(report.AccessViolation) || c.has(report.ExitRace, report.TwoOpenSSLs, report.Profiler, report.FileReplaced) {
		return nil
	}
	f := &c.frames[c.blame]
	if !c.isForeign(f) || !strings.Contains(f.Module, ".so") {
		return nil
	}
	return c.cause(report.NativeLibraryFault, report.Likely, "The fault is in %s, which is not part of .NET.", f.Module).
		next("Check the P/Invoke signatures, and that nothing passed to the library was freed or moved. Then take it to the library's maintainers.").alone()
}
