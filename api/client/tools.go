package client

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/taplake/taplake/api"
)

// CallTool runs a tool of MCP, and gives the text of its reply. The API keeps no session, so that takes one request, whose
// refusal is an *api.Error as for any other route.
func CallTool(ctx context.Context, c *Client, tool string, arguments json.RawMessage) (string, error) {
	message, err := json.Marshal(map[string]any{
		"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": mcp.CallToolParamsRaw{Name: tool, Arguments: arguments},
	})
	if err != nil {
		return "", err
	}
	body, err := Open(ctx, c, api.MCP, api.MCPMessage{Body: bytes.NewReader(message)})
	if err != nil {
		return "", err
	}
	defer body.Close()
	var reply struct {
		Result mcp.CallToolResult
		Error  *jsonrpc.Error
	}
	if err := json.NewDecoder(body).Decode(&reply); err != nil {
		return "", fmt.Errorf("read the reply of %s: %w", c.URL, err)
	}
	if reply.Error != nil {
		return "", reply.Error
	}
	var text string
	for _, content := range reply.Result.Content {
		if block, ok := content.(*mcp.TextContent); ok {
			text += block.Text
		}
	}
	if reply.Result.IsError {
		return "", errors.New(text)
	}
	return text, nil
}
