-- Uses the spec that Neovim has open as a person would, and prints what Neovim then holds.

local function await(what, get)
  local found
  assert(vim.wait(120000, function()
    found = get()
    return found
  end, 20), "waited in vain for " .. what)
  return found
end

local function hints(wanted)
  return await(wanted .. " hints", function()
    local labels = vim.tbl_map(function(each)
      return each.inlay_hint.label
    end, vim.lsp.inlay_hint.get({ bufnr = 0 }))
    return #labels == wanted and labels
  end)
end

local function ask(method, line, column)
  local client = vim.lsp.get_clients({ name = "convspec" })[1]
  vim.api.nvim_win_set_cursor(0, { line, column })
  local place = vim.lsp.util.make_position_params(0, client.offset_encoding)
  return client:request_sync(method, place, 120000, vim.api.nvim_get_current_buf()).result
end

local function use()
  local seen = {}
  local problem = await("a diagnostic", function()
    return vim.diagnostic.get(0)[1]
  end)
  seen.code = problem.code
  seen.marked =
    vim.api.nvim_buf_get_text(0, problem.lnum, problem.col, problem.end_lnum, problem.end_col, {})
  seen.hints_before = hints(3)

  vim.api.nvim_win_set_cursor(0, { problem.lnum + 1, problem.col })
  vim.lsp.buf.code_action({
    apply = true,
    filter = function(action)
      return action.title:find("output_padding") ~= nil
    end,
  })
  await("the fix", function()
    return #vim.diagnostic.get(0) == 0
  end)
  seen.text = vim.api.nvim_buf_get_lines(0, 0, -1, true)
  seen.hints_after = hints(4)
  seen.hover = ask("textDocument/hover", 4, 5).contents.value

  vim.api.nvim_win_set_cursor(0, { problem.lnum + 1, problem.col + 1 })
  vim.lsp.buf.definition()
  seen.jumped_to = await("a jump", function()
    return vim.fn.line(".") ~= problem.lnum + 1 and vim.fn.line(".")
  end)

  vim.api.nvim_buf_set_lines(0, -1, -1, true, { "  - conv: {ker" })
  seen.offered = vim.tbl_map(function(each)
    return each.label
  end, ask("textDocument/completion", 7, 13))
  return seen
end

vim.schedule(function()
  local worked, result = pcall(use)
  io.stdout:write(vim.json.encode(worked and result or { failure = result }))
  vim.cmd("qall!")
end)
