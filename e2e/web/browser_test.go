//go:build e2e && linux

// Package web tests the HTML report and the web page in Chromium.
package web

import (
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-rod/rod"
	"github.com/go-rod/rod/lib/launcher"
	"github.com/go-rod/rod/lib/proto"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stackstitch/stackstitch/e2e/lab"
	"github.com/stackstitch/stackstitch/internal/testkit"
)

// built has the program, and the site in its folder "site".
var built string

func TestMain(m *testing.M) {
	var err error
	if built, err = os.MkdirTemp("", "stackstitch-web"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(built)
	for _, command := range [][]string{{"go", "build", "-o", built, "./cmd/stackstitch"}, {"web/build", filepath.Join(built, "site")}} {
		build := exec.Command(command[0], command[1:]...)
		build.Dir, build.Stderr = lab.Root(), os.Stderr
		if err := build.Run(); err != nil {
			panic(err)
		}
	}
	m.Run()
}

func stitch(t *testing.T, arguments ...string) string {
	t.Helper()
	output, err := exec.CommandContext(t.Context(), filepath.Join(built, "stackstitch"), arguments...).Output()
	require.NoError(t, err)
	return string(output)
}

func testdata(path string) string { return filepath.Join(lab.Root(), "testdata", path) }

// tab is a page in a browser of its own, with a server for it. The test fails if the page logs an error.
type tab struct {
	*rod.Page
	t *testing.T

	mutex sync.Mutex
	// requested are the URLs that the page asked for, and served the paths that the server was asked for by anyone.
	requested, served, errors []string
}

func open(t *testing.T, handler http.Handler) *tab {
	t.Helper()
	b := &tab{t: t}
	note := func(list *[]string, text string) {
		b.mutex.Lock()
		defer b.mutex.Unlock()
		*list = append(*list, text)
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		note(&b.served, r.Method+" "+r.RequestURI)
		handler.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)

	// No name resolves, so the browser's own services reach nothing.
	chromium := launcher.New().Bin(testkit.Tool(t, "chromium")).Leakless(false).NoSandbox(os.Geteuid() == 0).
		Set("disable-gpu").Set("disable-component-update").Set("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
	browser := rod.New().ControlURL(chromium.MustLaunch()).NoDefaultDevice().MustConnect()
	t.Cleanup(func() {
		_, _, errors := b.seen()
		assert.Empty(t, errors)
		assert.NoError(t, browser.Close())
		chromium.Cleanup()
	})
	require.NoError(t, proto.BrowserGrantPermissions{Permissions: []proto.BrowserPermissionType{
		proto.BrowserPermissionTypeClipboardReadWrite, proto.BrowserPermissionTypeClipboardSanitizedWrite,
	}}.Call(browser))
	b.Page = browser.MustPage().Timeout(5*time.Minute).MustSetViewport(1200, 800, 1, false)
	go b.EachEvent(
		func(e *proto.NetworkRequestWillBeSent) {
			if !strings.HasPrefix(e.Request.URL, "blob:") && !strings.HasPrefix(e.Request.URL, "data:") {
				note(&b.requested, strings.TrimPrefix(e.Request.URL, server.URL))
			}
		},
		func(e *proto.RuntimeExceptionThrown) { note(&b.errors, e.ExceptionDetails.Text) },
		func(e *proto.LogEntryAdded) {
			if e.Entry.Level == proto.LogLogEntryLevelError {
				note(&b.errors, e.Entry.Text)
			}
		})()
	b.MustNavigate(server.URL).MustWaitLoad()
	return b
}

func (b *tab) seen() (requested, served, errors []string) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	return slices.Clone(b.requested), slices.Clone(b.served), slices.Clone(b.errors)
}

func openReport(t *testing.T, arguments ...string) *tab {
	t.Helper()
	page := stitch(t, append(arguments, "--format", "html")...)
	return open(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte(page)) }))
}

// texts returns the text of each element that a selector finds, whether it shows or not.
func (b *tab) texts(selector string) (texts []string) {
	for _, text := range b.MustEval(`s => [...document.querySelectorAll(s)].map(e => e.textContent)`, selector).Arr() {
		texts = append(texts, text.Str())
	}
	return texts
}

// look checks that the page fits a screen of some width, and keeps its picture if pictures are wanted.
func (b *tab) look(name string, width int, scheme string) {
	b.t.Helper()
	b.MustSetViewport(width, 800, 1, false)
	require.NoError(b.t, proto.EmulationSetEmulatedMedia{Features: []*proto.EmulationMediaFeature{{Name: "prefers-color-scheme", Value: scheme}}}.Call(b))
	assert.LessOrEqual(b.t, b.MustEval(`() => document.documentElement.scrollWidth`).Int(), width, "%s scrolls sideways", name)
	assert.Equal(b.t, scheme == "light", b.MustEval(`() => getComputedStyle(document.body).backgroundColor`).Str() == "rgb(255, 255, 255)")
	if folder := os.Getenv("STACKSTITCH_E2E_KEEP"); folder != "" {
		b.MustScreenshotFullPage(filepath.Join(folder, name+".png"))
	}
}
