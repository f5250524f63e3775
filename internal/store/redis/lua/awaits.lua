-- awaited replies {'awaited', the exclusive holder if there is one}, followed by the id and the
-- text of each wait that is stored under that holder in format 2.
--
--   <stem>awaits  hash: wait id -> '<written at> <holder, up to any |> <text>'
function verb.awaited(l)
  l.passive = true
  look(l)
  local holder = l.state == 'mutex' and l.holder or ''
  for i = 1, l.state == 'write' and #l.fields or 0, 2 do
    holder = match(l.fields[i], '^(.*):write$') or holder
  end
  local reply, waits = {'awaited', holder}, page(l.stem .. 'awaits', '0')
  for i = 1, #waits, 2 do
    local at, under, text = match(waits[i + 1], '^(%d+) (%S+) (.*)$')
    if at and now() - at < LIVENESS and under == match(holder, '^[^|]*') then
      local n = #reply
      reply[n + 1], reply[n + 2] = waits[i], text
    end
  end
  return reply
end
