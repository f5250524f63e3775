-- A log of what has happened to locks. It does not bear on exclusion.
--
-- Keys: two for each call, the log and its stem. The log is a sorted set: entry -> when it
--   happened, in the server's microseconds.
-- Arguments: 'single' or 'cluster', then three for each call: 'append' or 'recall', the ms for
--   which entries are kept, and a text.
--   append: a line with the time that all entries must come after, then for each entry
--     a line '<microseconds ago> <entry>'. No two entries are alike, so a second copy adds nothing.
--   recall: what the wanted entries contain.
-- Replies: append, {'history', the last entry's time}; recall, {'history'} followed by
--   each entry and its time; or {'error', text}.

--[[ include common.lua ]]
local LONGEST = 1000

local function remove(key, entries)
  if #entries > 0 then
    call('zrem', key, unpack(entries))
  end
end

local function serve(i)
  local key, verb, keep, text = KEYS[2 * i - 1], ARGV[3 * i - 1], ARGV[3 * i], ARGV[3 * i + 1]
  local time = call('time')
  local now = time[1] * 1000000 + time[2]
  local oldest = string.format('%.0f', now - keep * 1000)

  if verb == 'recall' then
    local reply, all = {'history'}, call('zrangebyscore', key, oldest, '+inf', 'withscores', 'limit', '0', LONGEST)
    for j = 1, #all, 2 do
      if find(all[j], text, 1, true) then
        local n = #reply
        reply[n + 1], reply[n + 2] = all[j], all[j + 1]
      end
    end
    return reply
  end

  -- A full server lets a script go on once it has written, and a log is of bounded size.
  call('zrem', key, '')
  remove(key, call('zrangebyscore', key, '-inf', oldest, 'limit', '0', LONGEST))
  local last = math.min(tonumber(string.match(text, '^%d+')), now)
  for ago, entry in string.gmatch(text, '\n(%d+) ([^\n]*)') do
    last = math.max(now - ago, last + 1)
    call('zadd', key, 'nx', string.format('%.0f', last), entry)
  end
  call('pexpire', key, keep)
  remove(key, call('zrange', key, '0', tostring(-LONGEST - 1)))
  return {'history', string.format('%.0f', last)}
end

local calls = #KEYS / 2
--[[ include serve-all.lua ]]
