//go:build unix

package e2e

import (
	"context"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/chromedp"
)

// browser is one tab of a headless Chromium. An error in its console fails the test.
type browser struct {
	t   *testing.T
	ctx context.Context
}

func newBrowser(t *testing.T) *browser {
	t.Helper()
	path, err := exec.LookPath("chromium")
	requireTool(t, err, "chromium on PATH")
	// chromedp adds --no-sandbox for root alone, and its defaults turn background networking off.
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(path), chromedp.WSURLReadTimeout(time.Minute), chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	ctx, stopClock := context.WithTimeout(context.Background(), 3*time.Minute)
	ctx, stopBrowser := chromedp.NewExecAllocator(ctx, options...)
	ctx, closeTab := chromedp.NewContext(ctx)
	var listener sync.WaitGroup
	t.Cleanup(func() {
		closeTab()
		stopBrowser()
		stopClock()
		listener.Wait()
	})
	b := &browser{t, ctx}
	b.do(chromedp.EmulateViewport(1280, 800))
	messages := chromedp.Console(ctx)
	listener.Go(func() {
		for message, err := range messages {
			if err == nil && isPageError(message) {
				t.Errorf("the page's console has %s (%s)", message, message.URL)
			}
		}
	})
	return b
}

// isPageError leaves out one kind of error: Chromium logs every request to the API that fails, although the page
// expects that, as when the agent has gone.
func isPageError(m chromedp.ConsoleMessage) bool {
	failedAPIRequest := m.Source == "network" && strings.Contains(m.URL, "/v1/")
	return m.IsException() || m.Type == chromedp.ConsoleError && !failedAPIRequest
}

func (b *browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	must(b.t, chromedp.Do(b.ctx, steps...))
}

func evaluate[T any](b *browser, script string) T {
	b.t.Helper()
	result, err := chromedp.Run(b.ctx, chromedp.Evaluate[T](script))
	must(b.t, err)
	return result
}

// text returns the text of the first element that matches, or "".
func (b *browser) text(selector string) string {
	b.t.Helper()
	return evaluate[string](b, "document.querySelector(`"+selector+"`)?.textContent ?? ''")
}

// texts returns the text of each element that matches.
func (b *browser) texts(selector string) []string {
	b.t.Helper()
	return evaluate[[]string](b, "[...document.querySelectorAll(`"+selector+"`)].map(e => e.textContent)")
}

// open navigates to url, and returns a function that lists the URLs that the page has requested since.
func (b *browser) open(url string) (requests func() []string) {
	b.t.Helper()
	var mu sync.Mutex
	var asked []string
	must(b.t, chromedp.Listen(b.ctx, func(event any) {
		if sent, ok := event.(*network.EventRequestWillBeSent); ok && sent.DocumentURL == url {
			mu.Lock()
			defer mu.Unlock()
			asked = append(asked, sent.Request.URL)
		}
	}))
	b.do(chromedp.Navigate(url))
	return func() []string {
		mu.Lock()
		defer mu.Unlock()
		return slices.Clone(asked)
	}
}

// press focuses the first element that matches, and types.
func (b *browser) press(selector, keys string) {
	b.t.Helper()
	b.do(chromedp.Focus(chromedp.CSS(selector)), chromedp.KeyEvent(keys))
}

// awaitText waits until the first element that matches has all of the texts.
func (b *browser) awaitText(selector string, texts ...string) {
	b.t.Helper()
	b.awaitTextThat(selector, fmt.Sprintf("has %q", texts), func(shown string) bool {
		return !slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(shown, text) })
	})
}

// awaitEmpty waits until the first element that matches has no text, or none matches.
func (b *browser) awaitEmpty(selector string) {
	b.t.Helper()
	b.awaitTextThat(selector, "is empty", func(shown string) bool { return shown == "" })
}

func (b *browser) awaitTextThat(selector, what string, holds func(string) bool) {
	b.t.Helper()
	if !eventually(waitLimit, func() bool { return holds(b.text(selector)) }) {
		b.t.Fatalf("waited %v until %s %s; it has %q", waitLimit, selector, what, b.text(selector))
	}
}

// callProtocol runs a command of Chromium's protocol.
func callProtocol[P, R any](b *browser, command cdp.Command[P, R], params P) R {
	b.t.Helper()
	result, err := chromedp.Call(b.ctx, command, params)
	must(b.t, err)
	return result
}

func (b *browser) bringToFront() {
	b.t.Helper()
	callProtocol(b, page.BringToFront, struct{}{})
}

// box is where an element is in the window.
type box struct{ Left, Top, Right, Bottom float64 }

func (b *browser) box(selector string) box {
	b.t.Helper()
	return evaluate[box](b, "document.querySelector(`"+selector+"`).getBoundingClientRect().toJSON()")
}

// reveal scrolls an element to the middle of the window, and returns where it is then.
func (b *browser) reveal(selector string) box {
	b.t.Helper()
	b.do(chromedp.Evaluate[chromedp.Void]("document.querySelector(`" + selector + "`).scrollIntoView({block: 'center'})"))
	return b.box(selector)
}

// goTo changes the part of the address after the #.
func (b *browser) goTo(hash string) {
	b.t.Helper()
	b.do(chromedp.Evaluate[chromedp.Void](fmt.Sprintf("location.hash = %q", hash)))
}

// endProcesses terminates the workspace's processes, and waits until they have gone. The one that serves an open
// page after the agent would otherwise stay as long as the page.
func (w *workspace) endProcesses() {
	w.t.Helper()
	await(w.t, "the workspace's processes to end", func() bool {
		left := w.processes()
		for _, p := range left {
			_ = syscall.Kill(p.pid, syscall.SIGTERM) // it may just have gone
		}
		return len(left) == 0
	})
}
