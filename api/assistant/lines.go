package assistant

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// Lines is the transport with one message on each line. The SDK's own ends the session at a line that it cannot read.
// This one answers such a line with JSON-RPC's error, and goes on. Writes to out must not mingle, as those to a file do not.
func Lines(in io.Reader, out io.WriteCloser) mcp.Transport {
	messages, good := io.Pipe()
	go func() { good.CloseWithError(screen(bufio.NewReaderSize(in, mcp.DefaultMaxLineLength), good, out)) }()
	return &mcp.IOTransport{Reader: messages, Writer: out, MaxLineLength: -1}
}

// screen copies the lines that are messages to good, and answers the others on out, until the input ends.
func screen(in *bufio.Reader, good, out io.Writer) error {
	for {
		line, long, err := in.ReadLine()
		for more := long; more && err == nil; {
			_, more, err = in.ReadLine()
		}
		if err != nil {
			return err
		}
		if long {
			err = refuseLine(out, nil, jsonrpc.CodeInvalidRequest, fmt.Sprintf("the line is longer than %d MiB", in.Size()>>20))
		} else if line = bytes.TrimSpace(line); len(line) > 0 {
			err = passOn(line, good, out)
		}
		if err != nil {
			return err
		}
	}
}

func passOn(line []byte, good, out io.Writer) error {
	var head struct {
		ID json.RawMessage `json:"id"`
	}
	if err := json.Unmarshal(line, &head); errors.As(err, new(*json.SyntaxError)) {
		return refuseLine(out, nil, jsonrpc.CodeParseError, "the line is not JSON: "+err.Error())
	}
	if line[0] == '[' {
		return refuseLine(out, nil, jsonrpc.CodeInvalidRequest, "send one message on each line, not a batch")
	}
	if _, err := jsonrpc.DecodeMessage(line); err != nil {
		if bytes.IndexAny(head.ID, `"-0123456789`) != 0 { // only text and numbers are IDs
			head.ID = nil
		}
		return refuseLine(out, head.ID, jsonrpc.CodeInvalidRequest, "the line is not a message of JSON-RPC 2.0")
	}
	_, err := fmt.Fprintf(good, "%s\n", line)
	return err
}

// refuseLine spells the reply itself, since the SDK leaves out an ID that JSON-RPC wants to be null.
func refuseLine(out io.Writer, id json.RawMessage, code int64, message string) error {
	return json.NewEncoder(out).Encode(struct {
		Version string          `json:"jsonrpc"`
		ID      json.RawMessage `json:"id"`
		Error   jsonrpc.Error   `json:"error"`
	}{"2.0", id, jsonrpc.Error{Code: code, Message: message}})
}
