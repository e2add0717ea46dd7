//go:build e2e && linux

package lab

import (
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/stackstitch/stackstitch/internal/testkit"
)

// Version is a release line of .NET, as conda-forge numbers it.
type Version string

// The release lines that can be installed.
const (
	Net3  Version = "3.1"
	Net5  Version = "5.0"
	Net6  Version = "6.0"
	Net7  Version = "7.0"
	Net8  Version = "8.0"
	Net9  Version = "9.0"
	Net10 Version = "10.0"
)

// Versions lists the release lines, oldest first.
var Versions = []Version{Net3, Net5, Net6, Net7, Net8, Net9, Net10}

// Dotnet is an installation of .NET.
type Dotnet struct {
	// Root is what DOTNET_ROOT would name.
	Root string
	// Host is the dotnet program.
	Host string
	// Framework is the folder of libcoreclr.so and System.Private.CoreLib.dll. Its name is the full version.
	Framework string
}

// Runtime installs the newest runtime of a release line.
func Runtime(t testing.TB, version Version) Dotnet {
	t.Helper()
	return install(t, "dotnet-runtime", version)
}

// sdk installs the SDK, which has the C# compiler and the hosts of published programs.
func sdk(t testing.TB) Dotnet {
	t.Helper()
	return install(t, "dotnet-sdk", Net10)
}

func install(t testing.TB, name string, version Version) Dotnet {
	t.Helper()
	if runtime.GOARCH != "amd64" {
		testkit.Unavailable(t, "needs an x64 machine")
	}
	prefix := cached(t, name+"-"+string(version), func(prefix string) {
		output, err := exec.CommandContext(t.Context(), testkit.Tool(t, "micromamba"), "create", "--yes", "--quiet",
			"--prefix", prefix, "--override-channels", "--channel", "conda-forge", name+"="+string(version)).CombinedOutput()
		if err != nil {
			testkit.Unavailable(t, "cannot install %s %s from conda-forge: %v\n%s", name, version, err, output)
		}
	})
	root := filepath.Join(prefix, "lib", "dotnet")
	return Dotnet{Root: root, Host: filepath.Join(root, "dotnet"), Framework: only(t, root, "shared", "Microsoft.NETCore.App", "*")}
}
