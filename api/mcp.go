package api

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/taplake/taplake/api/assistant"
	"github.com/taplake/taplake/pipeline/limits"
)

const mcpPath = "/mcp"

// MCPMessage is one message of the Model Context Protocol.
type MCPMessage struct {
	Body io.Reader `stream:"application/json" json:"-"`
}

// MCP is the protocol's endpoint. It keeps no session, so any API process answers any message, and each message's
// token is checked anew. It follows that protocol's specification, and so is not in the OpenAPI document.
var MCP = Route[MCPMessage, Written]{
	Name: "mcp", Method: http.MethodPost, Path: mcpPath,
	Needs:  Public, // serveMCP checks the token, since either of two permissions will do
	Handle: serveMCP,
}

// mountMCP takes every method, since some clients learn how to sign in from the refusal of a GET. The
// workspace may be in the path, for those that cannot send a header.
func (s *Server) mountMCP(mux *http.ServeMux) {
	for _, pattern := range []string{mcpPath, mcpPath + "/{$}", mcpPath + "/{workspace}"} {
		mux.Handle(pattern, s.handle(MCP.endpoint()))
	}
	for _, pattern := range []string{metadataPath, metadataPath + "/"} {
		mux.Handle(pattern, s.handle(Endpoint{Name: "resourceMetadata", Needs: Public, serve: serveMetadata}))
	}
}

func serveMCP(c *Call, in MCPMessage) (_ Written, err error) {
	if err := c.admitAssistant(); err != nil {
		return Written{}, err
	}
	message, err := io.ReadAll(http.MaxBytesReader(c.Response, io.NopCloser(in.Body), limits.ToolRequestBytes))
	switch {
	case errors.As(err, new(*http.MaxBytesError)):
		return Written{}, tooLarge("the message", limits.ToolRequestBytes)
	case err != nil:
		return Written{}, Invalid("the request's body was cut short: %v", err)
	case bytes.HasPrefix(bytes.TrimSpace(message), []byte("[")): // its reply would have no bound
		return Written{}, Invalid("send one message in each request, not a batch")
	}
	// The tool's time ends before the request does, so that the model is told of it.
	tool := *c
	ctx, cancel := context.WithTimeoutCause(c.Context, limits.ToolTime, errToolTooSlow)
	defer cancel()
	tool.Context = ctx
	server := assistant.NewServer(c.Version, func(_ context.Context, name string, arguments json.RawMessage) (string, error) {
		return tool.runTool(name, arguments)
	})
	request := c.Request.Clone(c.Context)
	request.Body = io.NopCloser(bytes.NewReader(message))
	request.Header.Set("Accept", "*/*") // the SDK refuses a client that takes only JSON, which is all that it will get
	// The SDK's own guard against DNS rebinding would refuse whatever a proxy on this machine passes on. A page that
	// reaches the server in that way has no token.
	options := &mcp.StreamableHTTPOptions{Stateless: true, JSONResponse: true, DisableLocalhostProtection: true}
	mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, options).ServeHTTP(c.Response, request)
	return Written{}, nil
}

// admitAssistant lets in a token that may query, or that may at least read the catalog.
func (c *Call) admitAssistant() error {
	if origin, own := c.Request.Header.Get("Origin"), c.baseURL(); origin != "" && !strings.EqualFold(origin, own.Scheme+"://"+own.Host) {
		return Forbidden("a page of another origin cannot call %s", mcpPath)
	}
	secret, err := bearerOf(c.Request)
	if err == nil {
		c.Token, err = c.Authenticate(secret)
	}
	if err != nil {
		return err
	}
	needs := Query
	if c.Token.Has(Read) {
		needs = Read
	}
	return c.admit(Endpoint{Needs: needs}, cmp.Or(c.Request.PathValue("workspace"), c.Request.Header.Get(TenantHeader)))
}
