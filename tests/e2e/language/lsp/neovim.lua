-- Edits the specs in the current folder as a user would, with the manual's settings already loaded.
-- Each step prints one line. Neovim exits with 1 if a step fails.

local function wait_for(what, condition)
  assert(vim.wait(30000, condition, 10), "no " .. what)
end

local function has_server()
  local clients = (vim.lsp.get_clients or vim.lsp.get_active_clients)()
  return clients[1] and clients[1].initialized and vim.lsp.buf_is_attached(0, clients[1].id)
end

local function rename()
  vim.cmd("edit products/edge.traf")
  wait_for("server", has_server)
  vim.fn.search("load")
  vim.lsp.buf.rename("offered")
  wait_for("rename", function() return vim.fn.getline(1):find("offered") end)
  vim.cmd("silent wall")
end

-- Types at the end of a new line, asks for completion with Ctrl-X Ctrl-O, and takes the last item of the menu.
local function complete(typed, finish)
  local deadline = vim.loop.now() + 30000
  local timer = vim.loop.new_timer()
  local has_asked = false
  vim.api.nvim_input("Go" .. typed)
  timer:start(20, 20, vim.schedule_wrap(function()
    if timer:is_closing() then
      return
    elseif not has_asked and vim.fn.getline(".") == typed then
      has_asked = true
      vim.api.nvim_input("<C-x><C-o>")
    elseif vim.fn.pumvisible() == 1 then
      timer:close()
      local words = vim.tbl_map(function(item) return item.word end, vim.fn.complete_info().items)
      io.stdout:write("offered: " .. table.concat(words, " ") .. "\n")
      vim.api.nvim_input("<C-p><C-y>" .. finish .. "<Esc>:wall<CR>:qall<CR>")
    elseif vim.loop.now() > deadline then
      io.stderr:write("no menu\n")
      vim.cmd("cquit")
    end
  end))
end

vim.o.completeopt = "menuone,noselect"
vim.schedule(function()
  local is_done, cause = pcall(rename)
  if not is_done then
    io.stderr:write(tostring(cause) .. "\n")
    vim.cmd("cquit")
  end
  complete("stream more like s { from = ", ", to = left }")
end)
