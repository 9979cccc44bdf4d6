package plugin

import (
	"context"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"
	"unicode"
	"unicode/utf8"

	"golang.org/x/term"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// colour is the parameter of an ANSI escape sequence.
type colour string

const (
	plain  colour = ""
	bold   colour = "1"
	red    colour = "31"
	green  colour = "32"
	yellow colour = "33"
)

// console writes for people. All text passes through clean, since other users choose much of it.
type console struct {
	writer             io.Writer
	terminal, coloured bool

	mutex  sync.Mutex
	warned map[string]bool
}

func isTerminal(file *os.File) bool { return file != nil && term.IsTerminal(int(file.Fd())) }

func newConsole(writer io.Writer) *console {
	file, _ := writer.(*os.File)
	terminal := isTerminal(file) && os.Getenv("TERM") != "dumb"
	return &console{writer: writer, terminal: terminal, coloured: terminal && os.Getenv("NO_COLOR") == "", warned: map[string]bool{}}
}

func steersTerminal(r rune) bool {
	return unicode.IsControl(r) || unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

// replaceSteering rewrites each character that would move the cursor or reorder text, and replaces invalid bytes.
func replaceSteering(text string, escape func(rune) string) string {
	if utf8.ValidString(text) && !strings.ContainsFunc(text, steersTerminal) {
		return text
	}
	var safe strings.Builder
	for _, r := range text {
		if steersTerminal(r) {
			safe.WriteString(escape(r))
		} else {
			safe.WriteRune(r)
		}
	}
	return safe.String()
}

func clean(text string) string {
	return replaceSteering(text, func(r rune) string { return strings.Trim(strconv.QuoteRuneToASCII(r), "'") })
}

func (c *console) paint(colour colour, cleaned string) string {
	if !c.coloured || colour == plain || cleaned == "" {
		return cleaned
	}
	return "\x1b[" + string(colour) + "m" + cleaned + "\x1b[0m"
}

// printf writes one line.
func (c *console) printf(format string, args ...any) {
	fmt.Fprintln(c.writer, clean(fmt.Sprintf(format, args...)))
}

// warn writes a warning, once.
func (c *console) warn(text string) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if !c.warned[text] {
		c.warned[text] = true
		fmt.Fprintln(c.writer, c.paint(yellow, "Warning:"), clean(text))
	}
}

type warningsKey struct{}

// withWarnings hands the server's warnings about a context's requests to a function, and not to the console.
func withWarnings(ctx context.Context, handle func(text string)) context.Context {
	return context.WithValue(ctx, warningsKey{}, handle)
}

// HandleWarningHeaderWithContext implements rest.WarningHandlerWithContext.
func (c *console) HandleWarningHeaderWithContext(ctx context.Context, _ int, _, text string) {
	if handle, diverted := ctx.Value(warningsKey{}).(func(string)); diverted {
		handle(text)
	} else {
		c.warn(text)
	}
}

type cell struct {
	text   string
	colour colour
}

func cells(texts ...string) []cell {
	row := make([]cell, len(texts))
	for i, text := range texts {
		row[i].text = text
	}
	return row
}

// table aligns rows. A tabwriter would count the colours' escape sequences as text.
func (c *console) table(rows [][]cell) error {
	var widths []int
	for _, row := range rows {
		for i := range row {
			row[i].text = clean(row[i].text)
			if i == len(widths) {
				widths = append(widths, 0)
			}
			widths[i] = max(widths[i], utf8.RuneCountInString(row[i].text))
		}
	}
	var text strings.Builder
	for _, row := range rows {
		var line string
		for i, cell := range row {
			line += c.paint(cell.colour, cell.text) + strings.Repeat(" ", widths[i]-utf8.RuneCountInString(cell.text)+3)
		}
		text.WriteString(strings.TrimRight(line, " ") + "\n")
	}
	_, err := io.WriteString(c.writer, text.String())
	return err
}

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return strconv.Itoa(n) + " " + noun
}

func timestamp(when *metav1.Time) string {
	if when == nil {
		return ""
	}
	return when.UTC().Format(time.RFC3339)
}
